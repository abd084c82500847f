"""What a user's `preview` gives for an id, as a short text or a small embedded image."""

from __future__ import annotations

import base64
import io
import os
import re
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from cmcore._backend.registry import on_host
from cmcore._containers.columns import library_of
from cmcore._display.text_table import visible
from cmcore._model.samples import Samples

_LONGEST_TEXT, _SIDE = 500, 160


def as_typed(text: str) -> str:
    """Only control characters are spelled out: the page keeps a text's direction to itself."""
    return re.sub(r"[\0-\b\v-\x1f\x7f-\x9f]", lambda x: visible(x[0]), text.replace("\r\n", "\n"))


def check_preview(preview: Any, kept: Samples) -> None:
    """A pandas Series is looked up by its index, and default ids are positions."""
    if library_of(preview) != "pandas" or not hasattr(preview, "iloc"):
        return
    if kept.are_numbered and not np.array_equal(preview.index, np.arange(len(preview))):
        raise ValueError(
            "the samples' ids are their positions, and preview has another index; count with "
            "ids=frame.index, or if it is in the samples' order, give preview=series.tolist()"
        )
    if not preview.index.is_unique:
        raise ValueError("the index of preview repeats, so it does not say which sample is which")


def preview_of(preview: Any, given: int | str) -> dict[str, str] | None:
    try:
        found = preview(given) if callable(preview) else preview[given]
        if found is None:
            return None
        if isinstance(found, (str, int, float)):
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
