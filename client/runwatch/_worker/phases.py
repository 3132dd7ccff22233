"""The phases of a claim, as its holder knows them, and the moves between them."""

from enum import Enum, auto


class Phase(Enum):
    # The work has begun without waiting for the answer to its Create.
    PENDING = auto()
    WORKING = auto()
    # A report that gives the claim up awaits its answer.
    ENDING = auto()
    # The holder's code has dropped the Claim, and the next renewal abandons it.
    DROPPED = auto()

    # The holder itself has ended the work, requeued it or handed it on.
    GIVEN_UP = auto()
    # The lease is left to run out.
    ABANDONED = auto()
    # The server has taken the work away, and may be waiting for a release.
    TAKEN = auto()
    RELEASING = auto()
    RELEASED = auto()


HELD = (Phase.PENDING, Phase.WORKING, Phase.ENDING, Phase.DROPPED)

# Each phase can be entered only from these. Any other move is news that came too late.
SOURCES = {
    Phase.WORKING: (Phase.PENDING, Phase.ENDING),
    Phase.ENDING: (Phase.WORKING,),
    Phase.DROPPED: (Phase.PENDING, Phase.WORKING),
    # A notice can show an ending before the answer shows that it was the holder's own.
    Phase.GIVEN_UP: tuple(Phase),
    Phase.ABANDONED: HELD,
    Phase.TAKEN: (*HELD, Phase.ABANDONED),
    Phase.RELEASING: (Phase.TAKEN,),
    Phase.RELEASED: (Phase.RELEASING,),
}


class Drain(Enum):
    """How far the claim's worker has come in stopping."""

    NOT_BEGUN = auto()
    # The worker wants to exit, and will not stay for an approval.
    BEGUN = auto()
    # The worker gives the claim up without waiting for its code, which may still report.
    OVER = auto()
