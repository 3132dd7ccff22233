"""The headline figures as an SVG, in colours that show on a light page and on a dark one."""

import matplotlib
from matplotlib.figure import Figure

from benchmarks.results import FLOOR, RUNWATCH, number

_OURS, _OTHERS, _TEXT = "#2f81f7", "#8b949e", "#747d87"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "runwatch",
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "text.color": _TEXT,
    "ytick.labelcolor": _TEXT,
}
_LABELS = {FLOOR: "bare gRPC echo"}


def draw(results, path):
    heights = [len(result.samples) for result in results]
    with matplotlib.rc_context(_STYLE):
        figure = Figure((7, 0.24 * sum(heights) + 0.45 * len(heights)), layout="constrained")
        panels = figure.subplots(len(results), squeeze=False, height_ratios=heights)
        for panel, result in zip(panels.flat, results, strict=True):
            names = list(result.samples)
            medians = [result.median(name) for name in names]
            bars = panel.barh(
                [_LABELS.get(name, name) for name in names],
                medians,
                color=[_OURS if name == RUNWATCH else _OTHERS for name in names],
                height=0.7,
            )
            panel.bar_label(bars, [number(median) for median in medians], padding=4)
            panel.set_title(result.headline, loc="left", size=11, weight="bold")
            panel.set(xticks=[], xlim=(0, max(medians) * 1.12), frame_on=False)
            panel.tick_params(left=False)
            panel.invert_yaxis()
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(path, format="svg", transparent=True, metadata=unsigned)
