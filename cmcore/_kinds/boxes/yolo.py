"""YOLO's folders, which have a file of boxes or polygons for each image."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.errors import Hint, InputError, parts_of
from cmcore._files.paths import bad_line, numbered_fields
from cmcore._kinds.boxes.coco import ROTATED, ImageFiles

_NAMES = "classes.txt"  # which labelling tools leave among the files
_FURTHEST = 2  # from the corner, in image sizes
_MOST_CLASSES = 2**15
_IMAGES_LOOKED_AT, _BOXES_LOOKED_AT = 200, 300
_ROUNDING = 1e-4  # of a share of the image


def files_in(folder: Path) -> dict[str, Path]:
    """By their images' names."""
    paths = (x for x in folder.rglob("*") if x.suffix.lower() == ".txt" and x.name[0] != ".")
    return {x.relative_to(folder).with_suffix("").as_posix(): x for x in paths if x.name != _NAMES}


def read_yolo(
    truth: Path, found: Path, labels: Sequence[Any] | None, encoding: str, skips: bool
) -> ImageFiles:
    """An image without a file on one side has no boxes there."""
    files = files_in(found), files_in(truth)
    if not files[1]:
        raise InputError(f"{truth} has no .txt files", file=truth)
    if not files[0].keys() & files[1].keys():
        example = f", such as {min(files[0])!r} and {min(files[1])!r}" if files[0] else ""
        raise InputError(
            f"{found} has no file of the same name as one of the truth{example}", file=found
        )
    true_names, own_names = (_names_in(folder, encoding) for folder in (truth, found))
    labels = true_names if labels is None else labels
    if own_names is not None and own_names != (true_names or labels or own_names):
        raise InputError(
            f"{found / _NAMES}"
            " lists other classes than the truth has, or in another "
            "order, so the same number would be another class on each side",
            file=found / _NAMES,
        )
    ids, widths = sorted({*files[0], *files[1]}), list[int]()
    shapes = set[str](), set[str]()  # of the polygons of the detections, and of the truths
    size = _MOST_CLASSES if labels is None else len(labels)

    def boxes(path: Path | None, is_truth: bool) -> Iterator[list[float]]:
        seen = set[tuple[float, ...]]()
        for number, fields in numbered_fields(path, encoding) if path else ():
            width = 5 if is_truth else next(iter(widths), None)
            try:
                fields = _around_polygon(fields, shapes[is_truth]) if len(fields) > 6 else fields
                numbers = _numbers(fields, size, width) if fields else None
            except ValueError as error:
                if not skips:
                    raise bad_line(path, number, *parts_of(error)) from None
                numbers = [0, *[math.nan] * 5]
            else:
                widths.extend([len(fields)] if numbers and not (is_truth or widths) else [])
            if numbers and tuple(numbers) not in seen:
                yield [*numbers, 1.0][:6]
                if is_truth:  # Ultralytics drops a truth that is repeated
                    seen.add(tuple(numbers))

    tables = [
        [np.array(list(boxes(side.get(x), side is files[1]))).reshape(-1, 6) for x in ids]
        for side in files
    ]
    for folder, own in zip((found, truth), shapes, strict=True):
        if "rotated" in own and "other" not in own:
            raise InputError(f"{folder} {ROTATED}", file=folder)
    if widths == [6] and not _hits(tables, slice(1, 5)) and _hits(tables, slice(2, 6)):
        raise InputError(
            f"{found} seems to have each score before its box; it must come last", file=found
        )
    preds, targets = (
        [{"labels": x[:, 0].astype(int), "boxes": x[:, 1:5], "scores": x[:, 5]} for x in side]
        for side in tables
    )
    if labels is None:
        labels = range(1 + max(int(x["labels"].max(initial=0)) for x in preds + targets))
    options = {"labels": labels, "box_format": "cxcywh"}
    return ImageFiles(options, ids, preds, targets, has_scores=widths != [5], has_pixels=False)


def _around_polygon(fields: list[str], shapes: set[str]) -> list[str]:
    """With a box in place of the points. A last, odd number is the score. It adds to `shapes`."""
    end = len(fields) - (len(fields) + 1) % 2
    points = np.array(_floats(fields[1:end])).reshape(-1, 2)
    low, high = points.min(axis=0), points.max(axis=0)
    if len(points) != 4 or abs(points[0] + points[2] - points[1] - points[3]).max() > _ROUNDING:
        shapes.add("other")
    elif np.minimum(points - low, high - points).max() > _ROUNDING:
        shapes.add("rotated")
    return [fields[0], *map(str, [*(low + high) / 2, *high - low]), *fields[end:]]


def _floats(fields: list[str]) -> list[float]:
    try:
        return [float(x) for x in fields]
    except ValueError:
        raise ValueError(f"{' '.join(fields)[:80]!r} is not numbers with decimal points") from None


def _names_in(folder: Path, encoding: str) -> list[str] | None:
    if not (folder / _NAMES).is_file():
        return None
    return [" ".join(fields) for _, fields in numbered_fields(folder / _NAMES, encoding) if fields]


def _hits(tables: list[list[HostArray]], fields: slice) -> int:
    """In the first images: the truths that have a detection whose `fields` are nearly their box."""
    (found, truths), hits = tables, 0
    for detections, truth in zip(found[:_IMAGES_LOOKED_AT], truths, strict=False):
        gaps = abs(detections[:_BOXES_LOOKED_AT, None, fields] - truth[:, 1:5])
        hits += int((gaps <= np.tile(truth[:, 3:5], 2) / 4).all(axis=2).any(axis=0).sum())
    return hits


def _numbers(fields: list[str], classes: int, width: int | None) -> list[float]:
    if len(fields) not in ((5, 6) if width is None else (width,)):
        wanted = "a class, a centre, a width and a height"
        if width != 5:
            wanted += " and a score"
        order = "; the truth's folder comes first" if len(fields) == 6 else ""
        raise ValueError(f"it has {len(fields)} fields, and not {wanted}{order}")
    label, *box = numbers = _floats(fields)
    if not (0 <= label < classes and label % 1 == 0):
        raise InputError(
            f"the class {fields[0]} is not one of 0 to {classes - 1}", Hint("; see {}", "labels")
        )
    if not all(abs(x) <= _FURTHEST for x in box[:4]) or min(box[2:4]) < 0 or math.isnan(box[-1]):
        raise ValueError(
            f"{' '.join(fields[1:])} is not a centre and a size, as shares of the image"
        )
    return numbers
