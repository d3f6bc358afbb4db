"""Line charts in one style."""

from pathlib import Path

Lines = dict[str, dict[int, float]]

_OURS = ["#0b62d6", "#59a5ff"]
_OTHERS = ["#d1495b", "#e08e0b", "#2a9d8f", "#6c757d", "#9c6ade", "#8d6e3f"]


def draw(path: Path, panels: dict[str, Lines], across: str, up: str, *, log: bool = False) -> None:
    """One panel for each title. A name has the same colour in all of them."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullLocator

    figure = Figure(figsize=(max(9, 3.2 * len(panels) + 2), 4.2), layout="constrained")
    ours, others, drawn = iter(_OURS), iter(_OTHERS), {}
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, lines) in zip(row, panels.items(), strict=True):
        for name, points in lines.items():
            mine = name.startswith("threadkeep")
            colour = drawn[name].get_color() if name in drawn else next(ours if mine else others)
            [drawn[name]] = axes.plot(list(points), list(points.values()), "o-", color=colour, lw=2.8 if mine else 1.4)
        ticks = sorted({x for points in lines.values() for x in points})
        axes.set(title=title, xlabel=across, xscale="log", yscale="log" if log else "linear")
        axes.set_xticks(ticks, [f"{x:,}" for x in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter("{x:,g}")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    row[0].set_ylabel(up)
    figure.legend(drawn.values(), drawn, loc="outside right center", frameon=False, fontsize=9)
    figure.savefig(path, dpi=110)
