"""The report of a sweep's scores together with that of its matrix at a threshold."""

from __future__ import annotations

from dataclasses import replace

from cmcore._display.reports.report import Column, Report, Row

_THRESHOLD = Column("threshold", "Threshold")


def with_decision(
    scores: Report, thresholds: list[float], matrix: Report, choice: str | None
) -> Report:
    """Both have the same rows, unless `scores` has none. `choice` says how it was chosen."""
    overall, columns = dict(scores._overall), list(scores._columns)
    rows, footer = list(scores._rows), list(scores._averages)
    if len(thresholds) == 1:
        overall[_THRESHOLD] = (thresholds[0],)
    elif scores._row_title != "Group":
        columns.append(_THRESHOLD)
        rows = [
            row._replace(figures=[*row.figures, (x,)])
            for row, x in zip(rows, thresholds, strict=True)
        ]
        footer = [row._replace(figures=[*row.figures, ()]) for row in footer]
    if rows and scores._row_title == "Group" and len(thresholds) == 1:
        overall |= dict(zip(scores._columns, footer[0].figures, strict=True))

    def beside(first: list[Row], second: list[Row]) -> list[Row]:
        pairs = zip(first, second, strict=True)
        return [a._replace(figures=[*a.figures, *b.figures]) for a, b in pairs] if rows else second

    notes = [x for x in scores._notes if not any(y.startswith(x[:-1]) for y in matrix._notes)]
    notes += matrix._notes
    if choice is not None:
        notes.append(
            f"Chosen on these same samples, {choice}. The figures there are optimistic, and any "
            "intervals in the table take the threshold as fixed; try it on other samples."
        )
    return replace(
        matrix,
        _row_title=scores._row_title if rows else matrix._row_title,
        _columns=[*columns, *matrix._columns],
        _rows=beside(rows, list(matrix._rows)),
        _averages=beside(footer, list(matrix._averages)),
        _overall=overall | matrix._overall,
        _notes=notes,
    )
