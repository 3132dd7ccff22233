"""Draws the pictures in docs/ from the real things. Name a file to draw only that one.

watch.svg is what `runwatch watch` writes to a terminal, and dashboard.png the demo's overview.
"""

import fcntl
import io
import os
import pty
import shutil
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from runwatch import Policy
from runwatch.cli.demo.dashboard import running_demo
from runwatch.testing import TemporaryServer

_COLUMNS, _ROWS = 88, 24
_ERASE_LINE = "\x1b[2K"
_COLOURS = ("30363d", "ff7b72", "56d364", "e3b341", "79c0ff", "d2a8ff", "56d4dd", "e6edf3")
_THEME = TerminalTheme(
    (13, 17, 23), (230, 237, 243), [tuple(bytes.fromhex(colour)) for colour in _COLOURS]
)
# Rich's own template fetches a font from the web.
_SVG = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">
<style>
.{unique_id}-matrix {{ font: {char_height}px Menlo, "DejaVu Sans Mono", Consolas, monospace }}
.{unique_id}-title {{ font: bold 18px sans-serif }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def _job(rw, id, name, rate, minutes, **options):
    rw.create_job(name, id=id, **options)
    job = rw.reporter(id)
    job.machine_up(cost_per_hour=rate, at=datetime.now(UTC) - timedelta(minutes=minutes))
    job.start()
    return job


def _arrange(rw):
    _job(rw, "train-41", "llama-lora", "12.29", 94).exit(0)
    _job(rw, "train-42", "llama-lora", "32.77", 71).progress(34, 50, "epochs, loss 0.41")
    _job(rw, "eval-42", "mmlu", "2.49", 12).progress(3900, 14042, "questions")
    _job(rw, "sweep-7", "lr-sweep", "16.40", 19, policy=Policy(max_attempts=3)).fail(
        "preempted", retryable=True
    )
    rw.create_job("llama-lora", id="train-43")
    rw.reporter("train-43").requeue("no_capacity", after=600)

    rw.create_run("pay_invoice", id="pay-1187")
    rw.reporter("pay-1187").spend("0.04")
    rw.reporter("pay-1187").request_approval("wire", "Wire 4,200 EUR to Acme?")
    rw.create_run("crawl_site", id="crawl-96")
    rw.cancel("crawl-96", reason="wrong domain")

    for id, ready in (("img-5521", (0, 2, 3)), ("img-5522", (0, 1))):
        rw.create_generation("sdxl", id=id, image_count=4, points_per_image=5)
        for index in ready:
            rw.reporter(id).image(index)
    rw.reporter("img-5521").failed_image(1, "content_filter")


def _last_frame(*arguments):
    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", _ROWS, _COLUMNS, 0, 0))
    command = [sys.executable, "-m", "runwatch", *arguments]
    variables = {"TERM": "xterm", "PYTHONUTF8": "1"}
    written = b""
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, env=variables) as watch:
        os.close(terminal)
        # Linux ends a terminal's output with EIO.
        with suppress(OSError):
            while chunk := os.read(reader, 65536):
                written += chunk
    os.close(reader)
    if watch.returncode:
        sys.exit(f"runwatch watch exited with {watch.returncode}")
    return written.decode().rpartition(_ERASE_LINE)[2].replace("\r\n", "\n")


def draw_watch(target):
    with TemporaryServer() as server, server.client() as rw:
        _arrange(rw)
        ids = [operation.id for operation in rw.list()]
        flags = ("--address", server.address, "--timeout", "0")
        frame = Text.from_ansi(_last_frame("watch", *ids, *flags))
    frame.rstrip()
    console = Console(file=io.StringIO(), record=True, width=_COLUMNS)
    console.print(frame)
    console.save_svg(target, title="runwatch watch", theme=_THEME, code_format=_SVG, unique_id="t")


def draw_dashboard(target):
    with running_demo() as (url, _), sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": 1280, "height": 1100})
        page.goto(url)
        # By the time that a trial has failed, every part of the screen has something to show.
        page.get_by_text("The loss became NaN").wait_for(timeout=120_000)
        page.wait_for_timeout(18_000)
        bottom = page.evaluate("document.querySelector('main').getBoundingClientRect().bottom")
        area = {"x": 0, "y": 0, "width": 1280, "height": bottom - 36}
        shot = page.screenshot(clip=area, full_page=True, animations="disabled")
    # A palette makes the file less than half the size.
    picture = Image.open(io.BytesIO(shot)).convert("RGB")
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=3).save(target, optimize=True)


if __name__ == "__main__":
    docs = Path(__file__).parents[1] / "docs"
    for target in sys.argv[1:] or (docs / "watch.svg", docs / "dashboard.png"):
        (draw_dashboard if Path(target).suffix == ".png" else draw_watch)(target)
