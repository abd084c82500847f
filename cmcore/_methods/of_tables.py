"""Methods that show or list the counts, for each kind whose class names them."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING, Any

import numpy as np

from cmcore._counting.checks import is_readable
from cmcore._display.corner import corner_of, corner_table
from cmcore._display.text_table import TextTable
from cmcore._methods.base import Accumulator
from cmcore._model.arrays import HostArray
from cmcore._model.classes import Label
from cmcore._model.options import as_count
from cmcore._model.presets import BINARY
from cmcore._model.samples import Samples
from cmcore._model.tally import left_out
from cmcore.metrics._from_counts import outcomes_of_tally

if TYPE_CHECKING:
    import pandas


def as_text(self: Accumulator) -> str:
    table = _corner(self)
    return (
        f"<{type(self).__name__}: counts not readable here>" if table is None else table.to_text()
    )


def as_html(self: Accumulator) -> str:
    table = _corner(self)
    return html.escape(as_text(self)) if table is None else table.to_html()


def _corner(self: Accumulator) -> TextTable | None:
    """None for counts that are traced, on the meta device, or on a device that has failed."""
    holder = self._holder
    with holder.guard():
        backend, device = holder.location()
        try:
            if not (holder.store.is_read_on_host() or is_readable(holder.store.state())):
                return None
            corner, sides = holder.exact(corner_of, to_host=True, checked=False), holder.sides()
        except RuntimeError:
            return None
        where = f"{backend.name} on {device}" if device else backend.name
        facts = type(self).__name__, where if holder.is_placed else None, left_out(sides)
        return corner_table(holder.spec, corner, *facts)


def to_image(self: Any, **plot_options: Any) -> HostArray:
    """What `plot` draws, as a uint8 array of shape (height, width, 3). No figure stays open."""
    from cmcore._display.plots.canvas import OFF_SCREEN, pixels_of

    if taken := plot_options.keys() & {"ax", "path", "show"}:
        raise TypeError(f"to_image draws on a figure of its own; for {min(taken)}, use plot")
    return pixels_of(self.plot(path=OFF_SCREEN, **plot_options))


def to_pandas(self: Accumulator) -> pandas.DataFrame:
    """The outcomes as a DataFrame, with a row for each label, threshold and class, or k and class.

    Its columns are "tp", "fp", "fn" and "tn"; of top-k, "tp" and "fn".
    """
    import pandas

    with self._holder.reading() as tally:
        spec, outcomes = tally.spec, outcomes_of_tally(tally)
        names = ("tp", "fn") if spec.most_rank else ("tp", "fp", "fn", "tn")
        columns = {name: np.array(getattr(outcomes, name)) for name in names}
    axes: dict[str, Any] = {"threshold": spec.cuts} if spec.is_sweep else {}
    axes |= {"k": range(1, spec.most_rank + 1)} if spec.most_rank else {}
    if spec.is_sweep and spec.asks is None:
        columns = {name: x[..., 1] for name, x in columns.items()}
    else:
        axes["label" if spec.is_multilabel else "class"] = spec.reported.labels()
    index = pandas.MultiIndex.from_product(list(axes.values()), names=list(axes))
    index = index if len(axes) > 1 else index.get_level_values(0)
    return pandas.DataFrame({name: x.ravel() for name, x in columns.items()}, index)


def kept_samples(self: Accumulator) -> Samples:
    with self._holder.reading() as tally:
        if tally.samples is None:
            raise ValueError("examples need keep_samples=True, or ids in from_data or read")
        return tally.samples


def answer_asked(self: Accumulator, label: Label | None, given: Label) -> tuple[int, int]:
    """Which label's table is meant, and its yes or no. Without `label`, `given` names one."""
    labels = self._spec.reported
    if label is None:
        return labels.position(given, "label"), 1
    return labels.position(label, "label"), BINARY.position(given, "answer")


def listed(kept: Samples, is_wanted: HostArray, rank: HostArray | None, n: int | None) -> list[Any]:
    """The wanted samples by falling `rank`, and otherwise in the order in which they came."""
    places = np.flatnonzero(is_wanted)
    places = places if rank is None else places[np.argsort(-rank[places], kind="stable")]
    return list(kept.ids[places[: None if n is None else as_count(n, "n", least=0)]].tolist())
