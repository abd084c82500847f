"""Puts the data, the styles and the script into one file."""

from __future__ import annotations

import html
import json
import re
import string
from importlib import resources
from typing import Any, NamedTuple

from cmcore._display.assumptions import assumptions
from cmcore._display.explorer import Preview
from cmcore._display.explorer.baselines import lined_up_with_baseline
from cmcore._display.explorer.examples import PageSamples, examples_of
from cmcore._display.explorer.labels import label_data
from cmcore._display.explorer.views import Selection, page_data, samples_of_cells
from cmcore._display.reports.figures import Figures
from cmcore._display.text_table import visible
from cmcore._io.atomic import PAGE, replacing
from cmcore._model.options import FilePath, as_count
from cmcore._model.tally import Tally

# Each kind of page has a body of its own, and these scripts, in the order of their imports.
_SCRIPTS = {
    "matrix": "text table samples frame cells model colours matrix navigation panels main",
    "labels": "text table samples frame counts curves labels",
}


class PageWishes(NamedTuple):
    title: str
    preview: Preview | None
    preview_bytes: int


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
    tally: Tally, baseline: Tally | None, wishes: PageWishes, path: FilePath | None
) -> Page:
    settings, notes = assumptions(tally.spec), _notes_on(tally)
    if baseline is not None:
        tally, baseline, differences = lined_up_with_baseline(tally, baseline)
        notes += differences
    selection = Selection.of(tally, baseline)
    data = page_data(tally, baseline, selection)
    data["notes"] = notes + data["notes"]
    samples = tally.samples and samples_of_cells(tally, selection)
    return _page("matrix", data | {"settings": settings}, samples, wishes, path)


def labels_page(
    tally: Tally, threshold: float | None, wishes: PageWishes, path: FilePath | None
) -> Page:
    data, samples = label_data(tally, threshold)
    data |= {"settings": assumptions(tally.spec), "notes": _notes_on(tally) + data["notes"]}
    return _page("labels", data, samples, wishes, path)


def _notes_on(tally: Tally) -> list[str]:
    return [x for x in Figures(tally, None).notes() if x not in assumptions(tally.spec)]


def _page(
    kind: str,
    data: dict[str, Any],
    samples: PageSamples | None,
    wishes: PageWishes,
    path: FilePath | None,
) -> Page:
    if wishes.preview is not None and samples is None:
        raise ValueError("preview shows samples, so it needs keep_samples=True")
    room = as_count(wishes.preview_bytes, "preview_bytes", least=0)
    data["examples"], notes = (
        (None, []) if samples is None else examples_of(samples, wishes.preview, room)
    )
    data["notes"] += notes
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    # One inline module has one scope, so it needs no imports.
    script = "".join(_asset(f"{name}.js") for name in _SCRIPTS[kind].split())
    page = string.Template(_asset("page.html")).substitute(
        title=html.escape(visible(str(wishes.title))),
        main=_asset(f"{kind}.html"),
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
