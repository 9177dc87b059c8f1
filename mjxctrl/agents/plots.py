"""Draws learning curves."""

import math

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from mjxctrl.agents.storage import curves

_MOST_COLUMNS = 5


def draw(panels: dict[str, curves.Panel]) -> Figure:
    """All the panels against steps, and below them all against wall time."""
    columns = min(len(panels), _MOST_COLUMNS)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(max(3 * columns, 6), 5 * rows + 0.5), layout="constrained")
    labels = sorted({label for panel in panels.values() for label in panel})
    lines = {}
    for half, against in enumerate(("steps", "seconds")):
        for i, (title, panel) in enumerate(panels.items()):
            axes = figure.add_subplot(2 * rows, columns, half * rows * columns + i + 1)
            bands = {label: curves.band(group, against) for label, group in panel.items()}
            for label, band in bands.items():
                colour = f"C{labels.index(label)}"
                (lines[label],) = axes.plot(band.x, band.mean, color=colour)
                axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.2, lw=0)
            if all(x.low.min() >= 0 and x.high.max() <= 1000 for x in bands.values()):
                axes.set_ylim(0, 1000)
            axes.set_title(title, parse_math=False)
            axes.set(xlabel=against, ylabel=None if i % columns else "return")
            axes.set_xlim(left=0)
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.grid(alpha=0.3)
    legend = figure.legend(
        [lines[x] for x in labels], labels, loc="outside upper center", ncols=_MOST_COLUMNS
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
