"""The channels of signals that someone waits on. kernel/signals.py says what those are."""

from collections.abc import Callable, Iterable


class Channel:
    __slots__ = ("latest", "name", "wakers")

    def __init__(self, name: str) -> None:
        self.name = name
        # It rises with each signal.
        self.latest = 0
        self.wakers: set[Callable[[], None]] = set()

    def wake(self) -> None:
        for waker in self.wakers:
            waker()

    def signal(self) -> None:
        self.latest += 1
        self.wake()


class Channels:
    def __init__(self, number: int) -> None:
        # Every stored row of signals up to this one has been passed on.
        self.number = number
        self._channels: dict[str, Channel] = {}

    def __bool__(self) -> bool:
        return bool(self._channels)

    def join(self, name: str, waker: Callable[[], None]) -> Channel:
        channel = self._channels.setdefault(name, Channel(name))
        channel.wakers.add(waker)
        return channel

    def leave(self, channel: Channel, waker: Callable[[], None]) -> None:
        channel.wakers.discard(waker)
        if not channel.wakers:
            self._channels.pop(channel.name, None)

    def signal(self, name: str) -> None:
        if channel := self._channels.get(name):
            channel.signal()

    def accept(self, number: int, names: Iterable[str]) -> None:
        for name in names:
            self.signal(name)
        if number == self.number + 1:
            self.number = number

    def catch_up(self, rows: list[tuple[int, list[str]]]) -> None:
        for number, names in rows:
            if number == self.number + 1:
                self.accept(number, names)
            elif number > self.number:
                self.restart(number)

    def restart(self, number: int) -> None:
        """Signals every channel, since some signals were missed."""
        self.number = number
        for channel in self._channels.values():
            channel.signal()

    def wake_all(self) -> None:
        for channel in self._channels.values():
            channel.wake()
