"""What `repr` and notebooks show of an accumulator."""

from __future__ import annotations

import html

from cmcore._accumulators.holder import Holder
from cmcore._display.preview import corner_of, corner_of_cells, preview
from cmcore._display.tables import Table


def as_text(holder: Holder, title: str) -> str:
    table = _table(holder, title)
    return f"<{title}: counts not readable here>" if table is None else table.to_text()


def as_html(holder: Holder, title: str) -> str:
    table = _table(holder, title)
    return html.escape(as_text(holder, title)) if table is None else table.to_html()


def _table(holder: Holder, title: str) -> Table | None:
    """None for counts that are traced, on the meta device, or on a device that has failed."""
    spec = holder.spec
    with holder.guard():
        backend, device = holder.location()
        try:
            if not holder.is_readable():
                return None
            if spec.is_sparse:
                with holder.reading(checked=False) as tally:
                    corner = corner_of_cells(tally.whole("repr"))
            else:
                corner = holder.exact(corner_of, to_host=True, checked=False)
            sides = holder.sides()
        except RuntimeError:
            return None
    where = f"{backend.name} on {device}" if device else backend.name
    return preview(spec, corner, title, where if holder.is_placed else None, sides)
