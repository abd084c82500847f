"""The samples that a page can show behind each cell, and their previews, within its limits."""

from __future__ import annotations

import base64
import gzip
import io
import json
import math
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from cmcore._core import limits
from cmcore._core.arrays import HostArray
from cmcore._core.classes import is_missing
from cmcore._core.samples import Samples
from cmcore._data.columns import library_of
from cmcore._display.explorer import Preview
from cmcore._display.text import visible
from cmcore._engine.registry import on_host

MOST_IN_A_CELL = 12
# Of the list of all ids: its samples, their codes in all tables, and its bytes once it is packed.
MOST_LISTED, _MOST_CODES, _MOST_PACKED_BYTES = 1_000_000, 2**25, 8_000_000
_BYTES_BESIDE_AN_ID = 24
_LONGEST_ID = 200

_LONGEST_TEXT, _SIDE = 500, 160


class Candidates(NamedTuple):
    """Possible examples. Within a cell, the most confident come first."""

    samples: HostArray
    cells: HostArray
    scores: HostArray
    tier: HostArray  # errors get room before hits, and the view of all groups before the others
    worth: HostArray
    owner: HostArray  # the true class or the label, each of which gets as much room


class PageSamples(NamedTuple):
    kept: Samples
    views: HostArray
    codes: HostArray  # for each of its tables, the page's own number for a sample's place
    is_wrong: HostArray
    candidates: Candidates
    has_labels: bool = False
    lowest_start: int | None = None  # of a slider's stops


def most_confident(
    samples: HostArray, cells: HostArray, views: HostArray, is_hit: HostArray, scores: HostArray
) -> Candidates:
    """The first few of each cell, and of each cell of each view. All come by falling confidence."""
    ranks, counts = zip(
        *(_ranks(x) for x in (cells, cells * (views.max(initial=0) + 1) + views)), strict=True
    )
    is_pooled = ranks[0] < MOST_IN_A_CELL
    is_first = is_pooled | ((ranks[1] < MOST_IN_A_CELL) & (views > 0))
    rank, count = (np.where(is_pooled, *pair)[is_first] for pair in (ranks, counts))
    # The examples of a large confusion are worth more than the only one of a small one.
    worth, tier = count / (rank + 1), 2 * ~is_pooled[is_first] + is_hit[is_first]
    own = cells[is_first]
    return Candidates(samples[is_first], own, scores[is_first], tier, worth, owner=own // 4)


def _ranks(cells: HostArray) -> tuple[HostArray, HostArray]:
    """Each one's place in its cell, and that cell's size."""
    order = np.argsort(cells, kind="stable")
    _, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
    ranks, sizes = np.empty((2, cells.size), np.int64)
    ranks[order] = np.arange(cells.size) - np.repeat(starts, counts)
    sizes[order] = np.repeat(counts, counts)
    return ranks, sizes


def examples_of(
    samples: PageSamples, preview: Preview | None, room: int
) -> tuple[dict[str, Any], list[str]]:
    """Lists with an entry for each example, and notes on limits."""
    kept, found, notes = samples.kept, samples.candidates, []
    by_worth = np.lexsort((-found.worth, found.tier))
    turns = _ranks((4 * found.owner.astype(np.int64) + found.tier)[by_worth])[0]
    wanted = by_worth[np.lexsort((turns, found.tier[by_worth]))]
    ids, spent = [], 0
    for given in kept.ids[
        found.samples[wanted[: limits.PAGE_ID_BYTES // _BYTES_BESIDE_AN_ID]]
    ].tolist():
        spent += len(_text(given).encode(errors="replace")) + _BYTES_BESIDE_AN_ID
        if spent > limits.PAGE_ID_BYTES:
            break
        ids.append(given)
    if len(ids) < wanted.size:
        notes.append(f"To stay small, the page has {len(ids):,} examples.")

    previews: list[dict[str, str] | None] = [None] * len(ids)
    for number, given in enumerate(ids if preview is not None else ()):
        shown = preview_of(preview, given)
        room -= sum(len(x.encode(errors="replace")) + 12 for x in (shown or {}).values())
        if room < 0:
            notes.append(
                f"The first {number:,} examples have previews; a larger preview_bytes allows more."
            )
            break
        previews[number] = shown

    order = np.argsort(wanted[: len(ids)])
    chosen = wanted[order]
    own, listed = found.samples[chosen], _all_ids(samples)
    if listed["listed"] is None and len(samples.codes):
        notes.append("There are too many samples for the page to list all their ids.")
    scores = [
        float(f"{x:.3g}") if math.isfinite(x) else None for x in found.scores[chosen].tolist()
    ]
    return {
        "most": MOST_IN_A_CELL,
        "view": samples.views[own].tolist() if samples.views.any() else None,
        "cell": found.cells[chosen].tolist(),
        "code": samples.codes[own, found.cells[chosen] // 4].tolist()
        if samples.has_labels
        else None,
        "id": [_text(ids[number]) for number in order.tolist()],
        "score": scores if any(x is not None for x in scores) else None,
        "place": kept.details[own].round(3).tolist() if kept.details.shape[1] else None,
        "preview": None if preview is None else [previews[number] for number in order.tolist()],
        **listed,
    }, notes


def _all_ids(samples: PageSamples) -> dict[str, Any]:
    """Packed, for a cell's ids to be copied: those of all samples if they fit, or else fewer."""
    codes, start = samples.codes, samples.lowest_start
    if (start is None or codes.size <= _MOST_PACKED_BYTES // 2) and (
        packed := _packed(samples, slice(None))
    ):
        return {"listed": "all", **packed}
    if start is None:
        packed = _packed(samples, samples.is_wrong)
        return {"listed": packed and "errors", **(packed or {})}
    # Most entries are negatives below the threshold. With one code for them all, they pack well.
    is_low = (codes >= 0) & (codes < 2 * start) & (codes % 2 == 0)
    packed = _packed(samples._replace(codes=codes * ~is_low), slice(None))
    return {"listed": packed and "all", "lowestStop": start, **(packed or {})}


def _packed(samples: PageSamples, wanted: Any) -> dict[str, Any] | None:
    codes = samples.codes[wanted]
    if not 0 < len(codes) <= MOST_LISTED or codes.size > _MOST_CODES:
        return None
    ids = samples.kept.ids[wanted].astype(np.dtypes.StringDType())
    text = json.dumps([ids.tolist(), samples.views[wanted].tolist()], separators=(",", ":"))
    parts = text.encode(), codes.T.astype(codes.dtype.newbyteorder("<")).tobytes()
    packed = [gzip.compress(x, 2, mtime=0) for x in parts]
    if sum(map(len, packed)) > _MOST_PACKED_BYTES:
        return None
    return {"packed": [base64.b64encode(x).decode() for x in packed], "codeBytes": codes.itemsize}


def _text(given: int | str) -> str:
    text = as_typed(str(given))
    return text if len(text) <= _LONGEST_ID else f"…{text[-_LONGEST_ID:]}"


def as_typed(text: str) -> str:
    """Only control characters are spelled out: the page keeps a text's direction to itself."""
    return re.sub(r"[\0-\b\v-\x1f\x7f-\x9f]", lambda x: visible(x[0]), text.replace("\r\n", "\n"))


def check_preview(preview: Any, kept: Samples) -> None:
    """A pandas Series is looked up by its index, and a list by position, as default ids are."""
    is_series = library_of(preview) == "pandas" and hasattr(preview, "iloc")
    is_keyed = preview is None or callable(preview) or isinstance(preview, Mapping) or is_series
    if not (is_keyed or kept.are_numbered or _are_positions(kept, len(preview))):
        raise ValueError(
            "preview is a list, and the samples' ids are not their positions; if it is in the "
            "samples' order, give dict(zip(ids, items)), and if ids index it, lambda i: items[i]"
        )
    if not is_series:
        return
    if kept.are_numbered and not np.array_equal(preview.index, np.arange(len(preview))):
        raise ValueError(
            "the samples' ids are their positions, and preview has another index; count with "
            "ids=frame.index, or if it is in the samples' order, give preview=series.tolist()"
        )
    if not preview.index.is_unique:
        raise ValueError("the index of preview repeats, so it does not say which sample is which")


def _are_positions(kept: Samples, size: int) -> bool:
    ids = kept.ids
    if ids.dtype.kind != "i" or kept.seen != size:
        return False
    return bool((np.diff(ids) > 0).all() and (ids >= 0).all() and (ids < size).all())


def preview_of(preview: Any, given: int | str) -> dict[str, str] | None:
    try:
        found = preview(given) if callable(preview) else preview[given]
        if is_missing(found):
            return None
        if isinstance(found, (str, int, float, np.number)):
            text = str(found)
            text = text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"
            return {"text": as_typed(text)}
        return {"image": _data_address(_thumbnail(found))}
    except Exception as error:
        error.add_note(f"in the preview of the id {given!r}")
        raise


def _thumbnail(found: Any) -> Image.Image:
    if isinstance(found, (bytes, os.PathLike)):
        with Image.open(io.BytesIO(found) if isinstance(found, bytes) else found) as opened:
            opened.draft(None, (_SIDE, _SIDE))
            found = ImageOps.exif_transpose(opened)
    if isinstance(found, Image.Image) and found.mode[0] not in "IF":
        image = found.convert("RGBA" if found.has_transparency_data else "RGB")
    else:
        image = Image.fromarray(_as_bytes(np.asarray(on_host(found))))
    image.thumbnail((_SIDE, _SIDE))
    return image


def _as_bytes(x: Any) -> Any:
    """With channels last. Values in 0..1 are shares, and other ranges are stretched."""
    if x.ndim == 3 and x.shape[-1] not in (1, 3, 4):
        x = np.moveaxis(x, 0, -1)
    is_image = x.ndim == 2 or (x.ndim == 3 and x.shape[-1] in (1, 3, 4))
    if not is_image or not x.size or x.dtype.kind in "OSUT":
        raise TypeError(
            f"a preview is a text or an image, not an array of {x.dtype} in shape {x.shape}"
        )
    x = x[..., 0] if x.ndim == 3 and x.shape[-1] == 1 else x
    if x.dtype == np.uint8:
        return x
    x = np.nan_to_num(x.astype(np.float64), posinf=0, neginf=0)
    low, high = (0, 1) if 0 <= x.min() <= x.max() <= 1 else (x.min(), x.max())
    return np.round(255 * (x - low) / (high - low or 1)).astype(np.uint8)


def _data_address(image: Image.Image) -> str:
    kind = "png" if image.mode == "RGBA" or max(image.size) <= 48 else "jpeg"
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=80)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
