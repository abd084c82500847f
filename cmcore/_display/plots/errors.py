"""The largest confusions as bars."""

from __future__ import annotations

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from cmcore._display.plots.canvas import Canvas, Destination, set_title
from cmcore._display.plots.text import count_text, lettering
from cmcore._model.spec import Spec
from cmcore.metrics._confusions import Confusion

_MOST_BARS = 200


def draw_errors(
    confusions: Sequence[Confusion], spec: Spec, title: str | None, destination: Destination
) -> Axes:
    if len(confusions) > _MOST_BARS:
        raise ValueError(f"plot_errors draws {_MOST_BARS} bars at most; see most_confused")
    canvas = Canvas(destination, 4.5, max(0.28 * len(confusions), 1.4))
    ax, counts = canvas.ax, [confusion.count for confusion in confusions]
    names, style = lettering([str(name) for confusion in confusions for name in confusion[:2]])
    pairs = [
        f"{true} → {predicted}" for true, predicted in zip(names[::2], names[1::2], strict=True)
    ]

    bars = ax.barh(range(len(counts)), counts, height=0.7, color="#2171b5")
    ax.bar_label(bars, [count_text(count) for count in counts], padding=3)
    ax.set_yticks(range(len(counts)), pairs, **style)
    ax.tick_params(axis="y", length=0)
    ax.set(
        xlim=(0, 1.15 * max(counts, default=1)),
        ylim=(max(len(counts), 1) - 0.4, -0.6),
        xlabel="Weight" if spec.weighted else "Samples",
        ylabel="True → predicted",
    )
    set_title(ax, "Most frequent confusions" if title is None else title)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=not spec.weighted))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda count, _: count_text(count, 1e4)))
    ax.spines[["top", "right"]].set_visible(False)
    if not counts:
        ax.text(0.5, 0.5, "No errors", ha="center", va="center", transform=ax.transAxes)
    canvas.note(spec)
    return canvas.finish()
