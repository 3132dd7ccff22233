"""The channels of signals that someone waits on. kernel/signals.py says what those are."""

from collections.abc import Callable, Iterable


class Channel:
    """A source of news, and those who wait on it."""

    def __init__(self, latest: int = 0) -> None:
        # It rises with each piece of news.
        self.latest = latest
        self.wakers: set[Callable[[], None]] = set()
        # For the wakers that want them, the second lines of signals. An empty one is for any.
        self.subjects: dict[Callable[[], None], set[str]] = {}

    def wake(self) -> None:
        for waker in self.wakers:
            waker()


class Channels:
    def __init__(self, number: int) -> None:
        # Every stored row of signals up to this one has been passed on.
        self.number = number
        self._channels: dict[str, Channel] = {}

    def __bool__(self) -> bool:
        return bool(self._channels)

    def __contains__(self, name: str) -> bool:
        return name in self._channels

    def join(self, name: str, waker: Callable[[], None]) -> Channel:
        channel = self._channels.setdefault(name, Channel())
        channel.wakers.add(waker)
        return channel

    def leave(self, name: str, waker: Callable[[], None]) -> None:
        channel = self._channels[name]
        channel.wakers.remove(waker)
        channel.subjects.pop(waker, None)
        if not channel.wakers:
            del self._channels[name]

    def signal(self, signal: str) -> None:
        name, _, subject = signal.partition("\n")
        if channel := self._channels.get(name):
            channel.latest += 1
            for subjects in channel.subjects.values():
                subjects.add(subject)
            channel.wake()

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
        for name in self._channels:
            self.signal(name)

    def wake_all(self) -> None:
        for channel in self._channels.values():
            channel.wake()
