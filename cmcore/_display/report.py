"""A table of metrics, and its forms for people and programs."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from cmcore._display.preview import format_count
from cmcore._display.tables import Table, spreadsheet_text, visible
from cmcore._model.naming import exported_from
from cmcore._model.options import FilePath

if TYPE_CHECKING:
    import pandas

_MOST_ROWS = 100
_WORST_ROWS = 20
_SUFFIXES = ("", "_low", "_high")

Figure = tuple[float, ...]  # (value,) or (value, low, high)


class Column(NamedTuple):
    key: str
    title: str


class Row(NamedTuple):
    name: str
    figures: Sequence[Figure]
    support: float


@exported_from("cmcore")
@dataclass(frozen=True, repr=False)
class Report:
    """Metrics by class, label or group. `print` shows all of it; see `ConfusionMatrix.report`."""

    _row_title: str
    _columns: Sequence[Column]
    _rows: Sequence[Row]
    _averages: Sequence[Row]
    _overall: dict[Column, Figure]
    _counts: dict[str, float]  # total, ignored, invalid
    _worst_first: Sequence[int]
    _digits: int
    _notes: Sequence[str]

    def to_dict(self) -> dict[str, float]:
        """Flat keys such as "accuracy", "recall/cat" and "recall/macro", with Python numbers."""
        flat = dict(_named(list(self._overall), list(self._overall.values())))
        for row in (*self._rows, *self._averages):
            flat |= {f"{key}/{row.name}": value for key, value in self._record(row).items()}
        return flat | self._counts

    def to_pandas(self) -> "pandas.DataFrame":
        """A DataFrame of the unrounded table. Overall figures are in its `attrs`."""
        import pandas

        rows = [*self._rows, *self._averages]
        index = pandas.Index([row.name for row in rows], name=self._row_title.lower())
        frame = pandas.DataFrame([self._record(row) for row in rows], index=index)
        frame.attrs = dict(_named(list(self._overall), list(self._overall.values()))) | self._counts
        return frame

    def to_csv(self, path: FilePath | None = None) -> str:
        """The unrounded table, which is also written to `path` if there is one.

        A name that a spreadsheet would run as a formula gets a leading apostrophe.
        """
        rows = [*self._rows, *self._averages]
        keys = list(dict.fromkeys(key for row in rows for key in self._record(row)))
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([self._row_title.lower(), *map(spreadsheet_text, keys)])
        for row in rows:
            writer.writerow(
                [spreadsheet_text(visible(row.name)), *map(self._record(row).get, keys)]
            )
        if path is not None:
            Path(path).write_text(text.getvalue(), "utf-8-sig")  # Excel needs the mark to see UTF-8
        return text.getvalue()

    def to_markdown(self) -> str:
        """A pipe table."""
        return self._table().to_markdown()

    def to_html(self) -> str:
        """A fragment with a `table`, without scripts or style sheets."""
        return self._table().to_html()

    def to_latex(self) -> str:
        """A `tabular` that needs the booktabs package."""
        return self._table().to_latex()

    def __str__(self) -> str:
        return self._table().to_text()

    def __repr__(self) -> str:
        return str(self._shortened())

    def _repr_html_(self) -> str:
        return self._shortened().to_html()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | _with_parts(vars(self), tuple, tuple)

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        vars(self).update(pickled | _with_parts(pickled, Column._make, Row._make))

    def _shortened(self) -> "Report":
        if len(self._rows) <= _MOST_ROWS:
            return self
        rows = [self._rows[position] for position in self._worst_first[:_WORST_ROWS]]
        call = "report(by_group=True)" if self._row_title == "Group" else "report()"
        note = f"The {len(rows)} worst of {len(self._rows):,}; print(cm.{call}) shows all."
        return replace(self, _rows=rows, _notes=[note, *self._notes])

    def _record(self, row: Row) -> dict[str, float]:
        return dict(_named(self._columns, row.figures)) | {"support": row.support}

    def _table(self) -> Table:
        def text(figure: Figure) -> str:
            value, *ends = (f"{number:z.{self._digits}f}" for number in figure)
            return f"{value} ({', '.join(ends)})" if ends else value

        def line(row: Row, suffix: str = "") -> list[str]:
            return [row.name + suffix, *map(text, row.figures), format_count(row.support)]

        return Table(
            header=[self._row_title, *(column.title for column in self._columns), "Support"],
            body=[line(row) for row in self._rows],
            footer=[line(row, " avg" * (row.name != "pooled")) for row in self._averages],
            above=[f"{column.title}: {text(figure)}" for column, figure in self._overall.items()],
            below=self._notes,
        )


def _named(columns: Sequence[Column], figures: Sequence[Figure]) -> Iterator[tuple[str, float]]:
    for column, figure in zip(columns, figures, strict=True):
        for suffix, number in zip(_SUFFIXES, figure, strict=False):
            yield column.key + suffix, number


def _with_parts(
    fields: dict[str, Any], column: Callable[[Any], Any], row: Callable[[Any], Any]
) -> dict[str, Any]:
    """Converts columns and rows. Pickles hold plain tuples, so that they name no private class."""
    return {
        "_columns": list(map(column, fields["_columns"])),
        "_rows": list(map(row, fields["_rows"])),
        "_averages": list(map(row, fields["_averages"])),
        "_overall": {column(key): figure for key, figure in fields["_overall"].items()},
    }
