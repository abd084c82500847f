"""Tables and sentences in each output format. Users' text comes out as text, never as markup."""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cmcore._core.options import Rows, shortened
from cmcore._core.positive import said_positive
from cmcore._core.spec import Spec

_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|$&~#!^]")
_LATEX_SPECIALS = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # \\ would take them as options
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


class TextTable(NamedTuple):
    header: Sequence[str]
    body: Sequence[Sequence[str]]
    footer: Sequence[Sequence[str]] = ()
    above: Sequence[str] = ()
    below: Sequence[str] = ()

    def to_text(self) -> str:
        from prettytable import PrettyTable

        # The header goes in as a row, because prettytable refuses a repeated field name.
        table = PrettyTable(header=False)
        for section in ([self.header], self.body, self.footer):
            for number, row in enumerate(section, 1):
                table.add_row(
                    [visible(shortened(cell)) for cell in row], divider=number == len(section)
                )
        table.align = "r"
        table.align[table.field_names[0]] = "l"
        return "\n".join([*map(visible, self.above), table.get_string(), *map(visible, self.below)])

    def to_markdown(self) -> str:
        def line(row: Sequence[str]) -> str:
            return f"| {' | '.join(_markdown(shortened(cell)) for cell in row)} |"

        rule = "| :--- |" + " ---: |" * (len(self.header) - 1)
        table = "\n".join([line(self.header), rule, *map(line, [*self.body, *self.footer])])
        return "\n\n".join([*map(_markdown, self.above), table, *map(_markdown, self.below)])

    def to_html(self) -> str:
        def line(row: Sequence[str], tag: str = "td") -> str:
            first, *rest = (html.escape(visible(shortened(cell))) for cell in row)
            cells = "".join(f'<{tag} style="text-align: right">{cell}</{tag}>' for cell in rest)
            return f'<tr><th style="text-align: left">{first}</th>{cells}</tr>'

        def paragraphs(lines: Sequence[str]) -> list[str]:
            return [f"<p>{html.escape(visible(text))}</p>" for text in lines]

        footer = ["<tfoot>", *map(line, self.footer), "</tfoot>"] if self.footer else []
        lines = ['<div class="tex2jax_ignore mathjax_ignore">']  # or notebooks would typeset $5-$10
        lines += [
            *paragraphs(self.above),
            "<table>",
            "<thead>",
            line(self.header, "th"),
            "</thead>",
        ]
        lines += ["<tbody>", *map(line, self.body), "</tbody>", *footer, "</table>"]
        return "\n".join([*lines, *paragraphs(self.below), "</div>"])

    def to_latex(self) -> str:
        def line(row: Sequence[str]) -> str:
            return " & ".join(_latex(shortened(cell)) for cell in row) + r" \\"

        width = len(self.header)
        notes = [
            rf"\multicolumn{{{width}}}{{l}}{{{_latex(n)}}} \\" for n in (*self.above, *self.below)
        ]
        lines = [rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}", r"\toprule", line(self.header)]
        for section in (self.body, self.footer):
            lines += [r"\midrule", *map(line, section)] if section else []
        lines += [r"\bottomrule", *([r"\addlinespace", *notes] if notes else [])]
        text = "\n".join([*lines, r"\end{tabular}"])
        # booktabs would take a leading parenthesis after a rule for its trim option.
        return text.replace("rule\n(", "rule\n{}(")


def visible(text: str) -> str:
    """Spells out control characters, which would break a line, reorder it or steer a terminal."""
    if text.isprintable():
        return text
    hidden = ("Cc", "Cs", "Zl", "Zp")
    return "".join(
        repr(c)[1:-1] if unicodedata.category(c) in hidden or c in _DIRECTION_MARKS else c
        for c in text
    )


def spreadsheet_text(text: str) -> str:
    """Marks text that a spreadsheet would run as a formula."""
    text = visible(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-\d+", text)
    return f"'{text}" if is_formula else text


def _markdown(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", visible(text))


def _latex(text: str) -> str:
    escaped = visible(text).translate(_LATEX_SPECIALS)
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # doubled, these would form ligatures


def with_visible_spaces(name: str) -> str:
    """`visible`, for places where a space at an end, or a second one, would not show."""
    return re.sub(r"^\s+|\s+$|\s{2,}", lambda run: "\N{OPEN BOX}" * len(run[0]), visible(name))


def assumptions(spec: Spec) -> list[str]:
    """What some counts took for granted: one sentence, or none."""
    said = []
    if (positive := said_positive(spec)) is not None:
        said.append(f"positive class: {spec.classes.label(positive)}")
    if spec.thresholds is not None and spec.arguments.get("threshold") is not None:
        said.append(listed_thresholds(spec.thresholds, number_text).replace(" ", ": ", 1))
    if spec.has_logits:
        said.append("scores are logits, and thresholds probabilities")
    if excluded := [str(spec.reported.label(x)) for x in spec.excluded_positions]:
        said.append(f"averages leave out: {', '.join(excluded)}")
    text = "; ".join([*said, *spec.kind.settings(spec)])
    return [f"{text[0].upper()}{text[1:]}."] if text else []


def listed_thresholds(thresholds: Sequence[float], written: Callable[[float], str]) -> str:
    if len(set(thresholds)) == 1:
        return f"threshold {written(thresholds[0])}"
    more = ", ..." if len(thresholds) > 8 else ""
    return f"thresholds {', '.join(map(written, thresholds[:8]))}{more}"


def number_text(x: float) -> str:
    """Short, but never another number than the one that was used."""
    if abs(x) > 1e308:
        return "infinity" if x > 0 else "-infinity"
    return f"{x:g}" if float(f"{x:g}") == x else repr(x)


def axis_names(rows: Rows) -> tuple[str, str]:
    return ("predicted", "true") if rows == "pred" else ("true", "predicted")


def format_count(count: float) -> str:
    return f"{count:,.0f}" if count == int(count) or count >= 1e5 else f"{count:,.6g}"
