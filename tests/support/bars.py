"""Text that real programs draw on a terminal, and what an emulator makes of such text."""

import io

import pyte
from rich.console import Console
from rich.progress import Progress
from tqdm import tqdm

tqdm.monitor_interval = 0

GCC = (
    "\x1b[01m\x1b[Ka.c:1:5:\x1b[m\x1b[K \x1b[01;31m\x1b[Kerror: \x1b[m\x1b[K"
    "expected '\x1b[01m\x1b[K;\x1b[m\x1b[K'\n"
)
GCC_SHOWN = "a.c:1:5: error: expected ';'"


class _Writes(io.StringIO):
    encoding = "utf-8"

    def __init__(self):
        super().__init__()
        self.texts = []

    def write(self, text):
        self.texts += [text] if text else []


def _drawn(count, name, file, **options):
    return tqdm(range(count), name, file=file, mininterval=0, miniters=1, **options)


def bar(count, **options):
    """Returns each write of a bar that is redrawn so many times."""
    writes = _Writes()
    for _ in _drawn(count, "train", writes, **options):
        pass
    return writes.texts


def nested_bars(epochs, batches, **options):
    """Returns each write of a bar, and of one below it that is erased after each epoch."""
    writes = _Writes()
    for _ in _drawn(epochs, "epochs", writes, **options):
        for _ in _drawn(batches, "batches", writes, leave=False, **options):
            pass
    return writes.texts


def rich_bars(count):
    """Returns each write of rich's three bars, which are in colour and are erased to be redrawn."""
    writes = _Writes()
    console = Console(file=writes, force_terminal=True, color_system="truecolor", width=60)
    with Progress(console=console, auto_refresh=False, get_time=lambda: 0) as progress:
        tasks = [progress.add_task(name, total=count) for name in "abc"]
        for step in range(count):
            progress.advance(tasks[step % 3], 3)
            progress.refresh()
    return writes.texts


def emulated(text, columns=200, rows=200):
    """Returns pyte's screen after some text."""
    screen = pyte.Screen(columns, rows)
    pyte.Stream(screen).feed(text.replace("\n", "\r\n"))
    return screen


def shown(text, **size):
    return trimmed(emulated(text, **size).display)


def trimmed(lines):
    return "\n".join(line.rstrip() for line in lines).rstrip().splitlines()
