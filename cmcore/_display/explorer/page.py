"""Puts the data, the styles and the script into one file."""

from __future__ import annotations

import html
import json
import re
import string
from importlib import resources
from typing import Any, NamedTuple

from cmcore._display.explorer import Preview
from cmcore._display.explorer.examples import examples_of
from cmcore._display.explorer.views import Selection, page_data
from cmcore._display.text_table import visible
from cmcore._io.atomic import replacing
from cmcore._model.options import FilePath, as_count
from cmcore._model.tally import Tally

_SCRIPTS = ("text", "model", "colours", "matrix", "navigation", "panels", "table", "main")


class PageWishes(NamedTuple):
    title: str
    preview: Preview | None
    preview_bytes: int


class Page(str):
    """A notebook shows it in a frame, so that neither's styles reach the other."""

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="Confusion matrix explorer" sandbox="allow-scripts allow-modals" '
            f'style="width: 100%; height: 900px; border: 0" srcdoc="{html.escape(self)}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<cmcore explorer: {len(self):,} characters of HTML>"

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def explorer(
    tally: Tally, baseline: Tally | None, wishes: PageWishes, path: FilePath | None
) -> Page:
    if wishes.preview is not None and tally.samples is None:
        raise ValueError("preview shows samples, so it needs keep_samples=True")
    room, selection = (
        as_count(wishes.preview_bytes, "preview_bytes", least=0),
        Selection.of(tally, baseline),
    )
    data = page_data(tally, baseline, selection)
    data["examples"], notes = examples_of(tally, selection, wishes.preview, room)
    data["notes"] += notes
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    # One inline module has one scope, so it needs no imports.
    script = "".join(_asset(f"{name}.js") for name in _SCRIPTS)
    page = string.Template(_asset("page.html")).substitute(
        title=html.escape(visible(str(wishes.title))),
        style=_asset("style.css"),
        data=text.replace("<", r"\u003c"),
        script=re.sub(r"^import [^;]*;\n", "", script, flags=re.MULTILINE),
    )
    encoded = page.encode("utf-8", "backslashreplace")  # which JSON reads as the lone surrogate
    if path is not None:
        with replacing(path) as file:
            file.write(encoded)
    return Page(encoded.decode())


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text("utf-8")
