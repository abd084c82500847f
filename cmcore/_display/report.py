"""A table of metrics, and its forms for people and programs."""

from __future__ import annotations

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from cmcore._core.options import FilePath, as_count
from cmcore._core.pickling import PickledByName
from cmcore._core.writing import TABLE, replacing
from cmcore._display.text import TextTable, format_count, number_text, spreadsheet_text

if TYPE_CHECKING:
    import pandas


MOST_ROWS = 100
WORST_ROWS = 20
_NO_AVERAGES = ("pooled", "group_mean", "gap", "ratio")  # among the rows below a table
_P_VALUES = ("p", "mcnemar_p", "p_above_no_information")
_SUFFIXES = ("", "_low", "_high")

Figure = tuple[float, ...]  # (value,), (value, low, high), or () for none

_LONGEST = 60  # characters, of up to 4 bytes, in a file's name


class Column(NamedTuple):
    key: str
    title: str


class Row(NamedTuple):
    name: str
    figures: Sequence[Figure]
    support: float | None = None


@dataclass(frozen=True, repr=False)
class Report(PickledByName):
    """Metrics by class, label or group. `print` shows all of it; see `ConfusionMatrix.report`."""

    _row_title: str
    _columns: Sequence[Column] = ()
    _rows: Sequence[Row] = ()
    _averages: Sequence[Row] = ()
    _overall: dict[Column, Figure] = field(default_factory=dict)
    _counts: dict[str, float] = field(default_factory=dict)  # total, ignored, invalid
    _worst_first: Sequence[int] = ()
    _digits: int = 3
    _notes: Sequence[str] = ()
    _average: str | None = None  # that its metrics by class hold, where their keys do not say

    def __post_init__(self) -> None:
        vars(self).update(_digits=as_count(self._digits, "digits", least=0))

    def to_dict(
        self, prefix: str = "", *, safe: bool = False, per_class: bool = True
    ) -> dict[str, float]:
        """Flat keys such as "accuracy", "recall/cat" and "recall/macro", with Python numbers.

        Args:
            prefix: goes before every key, such as "val/".
            safe: makes names distinct keys that MLflow, TensorBoard and Lightning accept.
            per_class: false leaves out the figures of single classes, labels or groups.
        """
        report = self._with_safe_names() if safe else self
        flat = dict(_named(list(report._overall), list(report._overall.values())))
        if safe:  # in MLflow's folders, one key cannot be both a file and a folder
            folders = {
                key for row in (*report._rows[:1], *report._averages) for key in report._record(row)
            }
            flat = {f"{key}/all" if key in folders else key: value for key, value in flat.items()}
            prefix = "/".join(safe_part(part) if part else "" for part in prefix.split("/"))
            prefix = re.sub("/+", "/", prefix).lstrip("/")
        rows = report._rows if per_class or self._row_title == "Metric" else ()
        for row in (*rows, *report._averages):
            flat |= {f"{key}/{row.name}": value for key, value in report._record(row).items()}
        return {prefix + key: value for key, value in (flat | self._counts).items()}

    def _with_safe_names(self) -> Report:
        rows = safe_names(
            [row.name for row in self._rows], ["all", *(x.name for x in self._averages)]
        )
        if any(row.name == "all" for row in self._rows):
            rows["all"] = safe_names(["all?"], rows.values())["all?"]
        keys = safe_names(
            [x.key for x in (*self._columns, *self._overall)], ["support", *self._counts]
        )
        return replace(
            self,
            _columns=[column._replace(key=keys[column.key]) for column in self._columns],
            _rows=[row._replace(name=rows[row.name]) for row in self._rows],
            _overall={c._replace(key=keys[c.key]): figure for c, figure in self._overall.items()},
        )

    def to_pandas(self) -> pandas.DataFrame:
        """A DataFrame of the unrounded table. Overall figures are in its `attrs`."""
        import pandas

        table = self._as_table()
        rows = [*table._rows, *table._averages]
        index = pandas.Index([row.name for row in rows], name=self._row_title.lower())
        frame = pandas.DataFrame([table._record(row) for row in rows], index=index)
        frame.attrs = dict(_named(list(self._overall), list(self._overall.values()))) | self._counts
        frame.attrs |= self._said()
        return frame

    def to_csv(self, path: FilePath | None = None) -> str:
        """The unrounded table, which is also written to `path` if there is one.

        A name that a spreadsheet would run as a formula gets a leading apostrophe. By group, and
        in a comparison, a last column says which average the figures are.
        """
        table = self._as_table()
        rows = [*table._rows, *table._averages]
        keys = list(dict.fromkeys(key for row in rows for key in table._record(row)))
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        said = self._said()
        writer.writerow([self._row_title.lower(), *map(spreadsheet_text, keys), *said])
        for row in rows:
            writer.writerow(
                [spreadsheet_text(row.name), *map(table._record(row).get, keys), *said.values()]
            )
        if path is not None:
            with replacing(path, TABLE) as file:
                file.write(text.getvalue().encode("utf-8-sig"))  # Excel needs the mark to see UTF-8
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

    def _keys_below(self) -> set[str]:
        """Those of the averages and the like, which stand for no single class or group."""
        return {f"{key}/{row.name}" for row in self._averages for key in self._record(row)}

    def _said(self) -> dict[str, str]:
        return {} if self._average is None else {"average": self._average}

    def _shortened(self) -> Report:
        if len(self._rows) <= MOST_ROWS or not self._worst_first:
            return self
        rows = [self._rows[position] for position in self._worst_first[:WORST_ROWS]]
        note = note_on_worst(len(self._rows), self._row_title == "Group")
        return replace(self, _rows=rows, _notes=[note, *self._notes])

    def _record(self, row: Row) -> dict[str, float]:
        support = {} if row.support is None else {"support": row.support}
        return dict(_named(self._columns, row.figures)) | support

    def _as_table(self) -> Report:
        """A report of nothing but overall figures has a row for each."""
        if self._columns or self._rows:
            return self
        rows = [Row(column.key, [figure]) for column, figure in self._overall.items()]
        return replace(self, _columns=[Column("value", "Value")], _rows=rows, _overall={})

    def _table(self) -> TextTable:
        def text(column: Column, figure: Figure) -> str:
            if not figure or math.isnan(figure[0]):
                return "-" if figure else ""
            if column.key in ("tp", "fp", "fn", "tn") and len(figure) == 1:
                return format_count(figure[0])
            if column.key == "threshold":
                return number_text(figure[0])
            smallest = 10.0 ** -max(self._digits, 1)
            if column.key.partition("/")[0] in _P_VALUES and figure[0] < smallest:
                return f"<{smallest:.{max(self._digits, 1)}f}"
            if isinstance(figure[0], int) or (column.key == "area" and figure[0] >= 1000):
                value, *ends = (f"{number:z,.0f}" for number in figure)
                return f"{value} ({' to '.join(ends)})" if ends else value
            value, *ends = (f"{number:z.{self._digits}f}" for number in figure)
            if ends and math.isnan(figure[1]):
                return f"{value} (-)"
            return f"{value} ({', '.join(ends)})" if ends else value

        has_support = all(row.support is not None for row in self._rows)

        def line(row: Row, suffix: str = "") -> list[str]:
            support = []
            if has_support:
                support.append("" if row.support is None else format_count(row.support))
            return [row.name + suffix, *map(text, self._columns, row.figures), *support]

        overall = [[column.title, text(column, figure)] for column, figure in self._overall.items()]
        if not self._columns and not self._rows:
            return TextTable([self._row_title, "Value"], overall, below=self._notes)
        header = [self._row_title, *(column.title for column in self._columns)]
        return TextTable(
            header=[*header, "Support"] if has_support else header,
            body=[line(row) for row in self._rows],
            footer=[line(x, "" if x.name in _NO_AVERAGES else " avg") for x in self._averages],
            above=[": ".join(pair) for pair in overall],
            below=self._notes,
        )


def note_on_worst(rows: int, by_group: bool) -> str:
    call = "report(by_group=True)" if by_group else "report()"
    return f"The {WORST_ROWS} worst of {rows:,}; print(cm.{call}) shows all."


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


def safe_part(name: str) -> str:
    plain = re.sub(r"[^\w-]+", "_", name)[:_LONGEST] or "_"
    return plain.replace("dataloader_idx_", "dataloader-idx_")  # which Lightning keeps for itself


def safe_names(names: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """Distinct even where case is ignored. They do not depend on the order of `names`."""
    found = {name: name for name in reserved}
    taken, numbers = {name.casefold() for name in found}, dict[str, int]()
    for name in sorted(set(names) - found.keys(), key=lambda x: (safe_part(x) != x, x)):
        key = stem = safe_part(name)
        while key.casefold() in taken:
            numbers[stem] = numbers.get(stem, 1) + 1
            key = f"{stem}_{numbers[stem]}"
        found[name] = key
        taken.add(key.casefold())
    return found
