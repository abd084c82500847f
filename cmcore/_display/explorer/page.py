"""Puts the data, the styles and the script into one file."""

from __future__ import annotations

import html
import json
import re
import string
from collections.abc import Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.classes import Classes
from cmcore._core.combining import places_by_label, with_classes_lined_up
from cmcore._core.options import FilePath, Skip, as_count
from cmcore._core.tally import Tally
from cmcore._core.writing import PAGE, replacing
from cmcore._display.by_class import ReportMaker, ReportOptions
from cmcore._display.explorer import Preview
from cmcore._display.explorer.examples import PageSamples, check_preview, examples_of
from cmcore._display.explorer.labels import FiguresOf, Slider, label_data
from cmcore._display.explorer.views import Selection, page_data, samples_of_cells
from cmcore._display.figures import Figures
from cmcore._display.text import assumptions, visible
from cmcore._stats.intervals import Request, skip_of

# Each kind of page has a body of its own, and these scripts, in the order of their imports.
_SCRIPTS = {
    "matrix": "text table samples frame cells model colours matrix navigation panels main",
    "labels": "text table samples frame counts curves slider labels",
}

_MOST_NAMED = 8
_MEANS = ("dice", "iou", "precision", "recall")


class PageOptions(NamedTuple):
    title: str
    preview: Preview | None
    preview_bytes: int
    group_mean: bool | Skip = False
    caveats: Sequence[str] = ()  # which stand beside the headline figures


class Page(str):
    """A notebook shows it in a frame, so that neither's styles reach the other."""

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="Confusion matrix explorer" sandbox="allow-scripts allow-modals '
            'allow-downloads" allow="clipboard-write" '
            f'style="width: 100%; height: 900px; border: 0" srcdoc="{html.escape(self)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<cmcore explorer: {len(self):,} characters of HTML>"

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def matrix_page(
    tally: Tally, baseline: Tally | None, options: PageOptions, path: FilePath | None
) -> Page:
    settings, notes = assumptions(tally.spec), _notes_on(tally)
    if baseline is not None:
        tally, baseline, differences = lined_up_with_baseline(tally, baseline)
        notes += differences
    selection = Selection.of(tally, baseline)
    data = page_data(tally, baseline, selection)
    data["notes"] = notes + data["notes"]
    samples = tally.samples and samples_of_cells(tally, selection)
    return _page("matrix", tally, data | {"settings": settings}, samples, options, path)


def labels_page(
    tally: Tally,
    slider: Slider,
    figures_of: FiguresOf,
    options: PageOptions,
    path: FilePath | None,
) -> Page:
    data, samples = label_data(tally, slider, figures_of)
    data |= {"settings": assumptions(tally.spec), "notes": _notes_on(tally) + data["notes"]}
    return _page("labels", tally, data, samples, options, path)


def _notes_on(tally: Tally) -> list[str]:
    """For the foot of the page."""
    spec = tally.spec
    elsewhere = [*assumptions(spec), *spec.kind.notes(tally)]
    return [x for x in Figures(tally, None).notes() if x not in elsewhere]


def _means_over_groups(tally: Tally, skip: Skip) -> str:
    if skip is None:
        return ""
    options = ReportOptions(_MEANS, 3, None, Request(), False, "macro", (), False, skip)
    table = ReportMaker(tally, options).report(only_worst=True).to_html()
    return f'<section id="means" class="wide"><h2>Means over groups</h2>\n{table}\n</section>\n'


def _page(
    kind: str,
    tally: Tally,
    data: dict[str, Any],
    samples: PageSamples | None,
    options: PageOptions,
    path: FilePath | None,
) -> Page:
    if options.preview is not None and samples is None:
        raise ValueError("preview shows samples, so it needs keep_samples=True")
    if tally.samples is not None:
        check_preview(options.preview, tally.samples)
    room = as_count(options.preview_bytes, "preview_bytes", least=0)
    data["examples"], notes = (
        (None, []) if samples is None else examples_of(samples, options.preview, room)
    )
    data["notes"] += notes
    data["settings"] = [*data["settings"], *tally.spec.kind.notes(tally), *options.caveats]
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    # One inline module has one scope, so it needs no imports.
    script = "".join(_asset(f"{name}.js") for name in _SCRIPTS[kind].split())
    page = string.Template(_asset("page.html")).substitute(
        title=html.escape(visible(str(options.title))),
        main=string.Template(_asset(f"{kind}.html")).substitute(cell=_asset("cell.html")),
        means=_means_over_groups(tally, skip_of(options.group_mean)),
        style=_asset("style.css"),
        data=text.replace("<", r"\u003c"),
        script=re.sub(r"^import [^;]*;\n", "", script, flags=re.MULTILINE),
    )
    encoded = page.encode("utf-8", "backslashreplace")  # which JSON reads as the lone surrogate
    if path is not None:
        with replacing(path, PAGE) as file:
            file.write(encoded)
    return Page(encoded.decode())


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text("utf-8")


def lined_up_with_baseline(tally: Tally, baseline: Tally) -> tuple[Tally, Tally, list[str]]:
    """And notes that name what only one of them has."""
    mine, theirs = tally.spec, baseline.spec
    shared = np.count_nonzero(places_by_label(mine.reported, theirs.reported) >= 0)
    if 2 * shared < max(mine.reported.proper, theirs.reported.proper):
        raise ValueError(
            f"these counts and the baseline have mostly different classes "
            f"({mine.reported.describe()} and {theirs.reported.describe()}); count both with the "
            "same labels=, or rename some with collapse"
        )
    notes = [
        f"The baseline's settings: {x}" for x in assumptions(theirs) if x not in assumptions(mine)
    ]
    for plural, own, other in (
        ("Classes", mine.reported, theirs.reported),
        ("Groups", mine.groups, theirs.groups),
    ):
        notes += _only_in(f"{plural} that the baseline lacks", own, other)
        notes += _only_in(f"{plural} that only the baseline has", other, own)
    tally, baseline = with_classes_lined_up([tally, baseline])
    return tally, baseline, notes


def _only_in(words: str, own: Classes | None, other: Classes | None) -> list[str]:
    lone = np.flatnonzero(places_by_label(own, other) < 0).tolist()
    if own is None or not lone:
        return []
    more = f", and {len(lone) - _MOST_NAMED:,} more" if len(lone) > _MOST_NAMED else ""
    return [f"{words}: {', '.join(map(str, own.distinct_at(lone[:_MOST_NAMED])))}{more}."]
