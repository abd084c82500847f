"""COCO's files and YOLO's folders, as a dict for each image."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.classes import loosely
from cmcore._core.errors import Hint, InputError, parts_of
from cmcore._core.options import FilePath
from cmcore._files.paths import bad_line, numbered_fields

Images = list[dict[str, list[Any]]]

_NAMES = "classes.txt"  # which labelling tools leave among the files
_FURTHEST = 2  # from the corner, in image sizes
_MOST_CLASSES = 2**15
_IMAGES_LOOKED_AT, _BOXES_LOOKED_AT = 200, 300


class Coco(NamedTuple):
    labels: dict[int, str]
    image_ids: list[Any]
    preds: Images
    targets: Images


def read_coco(truth_path: FilePath, detections_path: FilePath) -> Coco:
    truth, found = _load(truth_path), _load(detections_path)
    if not isinstance(truth, dict) or not truth.keys() >= {"images", "categories", "annotations"}:
        raise ValueError(
            f'{truth_path} is not COCO\'s ground truth, which has "images", "categories" and '
            f'"annotations"; the truth comes first, and then the detections'
        )
    images = _column(truth_path, "image", truth["images"], "id")
    labels, own = _categories(truth_path, truth), None
    if isinstance(found, dict):
        own = _categories(detections_path, found) if found.get("categories") else None
        found = found.get("annotations")
    preds = _by_image(detections_path, "detection", found, images, "scores")
    if own is not None and not own.items() <= labels.items():
        values = _paired_by_name(own, labels)
        for image in preds:
            if unknown := set(image["labels"]) - values.keys():
                raise ValueError(
                    f"{detections_path} has detections of the category "
                    f"{own.get(odd := unknown.pop(), odd)!r}, "
                    "which the truth lacks"
                )
            image["labels"] = [values[x] for x in image["labels"]]
    targets = _by_image(truth_path, "annotation", truth["annotations"], images, "iscrowd")
    return Coco(labels, list(dict.fromkeys(images)), preds, targets)


def _categories(path: FilePath, content: dict[str, Any]) -> dict[Any, str]:
    ids, names = (_column(path, "category", content["categories"], key) for key in ("id", "name"))
    return dict(zip(ids, map(str, names), strict=True))


def _paired_by_name(own: dict[Any, str], truth: dict[Any, str]) -> dict[Any, Any]:
    values = {loosely(name): value for value, name in truth.items()}
    found = {x: x if truth.get(x) == name else values.get(loosely(name)) for x, name in own.items()}
    return {x: value for x, value in found.items() if value is not None}


def _load(path: FilePath) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot read {path} as JSON: {error}") from None


def _column(path: FilePath, noun: str, entries: Any, key: str) -> list[Any]:
    if not isinstance(entries, list):
        raise ValueError(f"{path} has no list of {noun} entries")
    for number, entry in enumerate(entries):
        value = entry.get(key) if isinstance(entry, dict) else None
        if key == "bbox":
            is_fit = isinstance(value, list) and len(value) == 4 and all(map(_is_number, value))
        else:
            is_fit = _is_number(value) or (isinstance(value, str) and key != "score")
        if not is_fit:
            fault = "no" if value is None else f"{str(value)[:60]!r} as its"
            raise ValueError(f"{path}: {noun} {number} has {fault} {key}")
    return [entry[key] for entry in entries]


def _is_number(x: Any) -> bool:
    return type(x) in (int, float)


def _by_image(path: FilePath, noun: str, entries: Any, ids: list[Any], last: str) -> Images:
    keys = ("image_id", "bbox", "category_id")
    columns = [_column(path, noun, entries, key) for key in keys]
    if last == "scores":
        columns.append(_column(path, noun, entries, "score"))
    else:
        columns.append([entry.get("iscrowd") not in (None, 0, "0") for entry in entries])
    images: dict[Any, dict[str, list[Any]]] = {
        x: {"boxes": [], "labels": [], last: []} for x in ids
    }
    for number, (image_id, *values) in enumerate(zip(*columns, strict=True)):
        if image_id not in images:
            cause = f"{path}: {noun} {number} is in the image {image_id!r}, which the truth lacks"
            if str(image_id) in map(str, images):
                cause += "; one file has its ids as text"
            raise ValueError(cause)
        for listed, value in zip(images[image_id].values(), values, strict=True):
            listed.append(value)
    return list(images.values())


class Yolo(NamedTuple):
    labels: Sequence[Any]
    image_ids: list[str]
    preds: list[dict[str, Any]]
    targets: list[dict[str, Any]]
    has_scores: bool


def files_in(folder: Path) -> dict[str, Path]:
    """By their images' names."""
    paths = (x for x in folder.rglob("*") if x.suffix.lower() == ".txt" and x.name[0] != ".")
    return {x.relative_to(folder).with_suffix("").as_posix(): x for x in paths if x.name != _NAMES}


def read_yolo(
    truth: Path, found: Path, labels: Sequence[Any] | None, encoding: str, skips: bool
) -> Yolo:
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
    size = _MOST_CLASSES if labels is None else len(labels)

    def boxes(path: Path | None, is_truth: bool) -> Iterator[list[float]]:
        for number, fields in numbered_fields(path, encoding) if path else ():
            width = 5 if is_truth else next(iter(widths), None)
            try:
                numbers = _numbers(fields, size, width) if fields else None
            except ValueError as error:
                if not skips:
                    raise bad_line(path, number, *parts_of(error)) from None
                numbers = [0, *[math.nan] * 5]
            else:
                widths.extend([len(fields)] if numbers and not (is_truth or widths) else [])
            if numbers:
                yield [*numbers, 1.0][:6]

    tables = [
        [np.array(list(boxes(side.get(x), side is files[1]))).reshape(-1, 6) for x in ids]
        for side in files
    ]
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
    return Yolo(labels, ids, preds, targets, widths != [5])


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
    try:
        label, *box = numbers = [float(x) for x in fields]
    except ValueError:
        raise ValueError(f"{' '.join(fields)[:80]!r} is not numbers with decimal points") from None
    if not (0 <= label < classes and label % 1 == 0):
        raise InputError(
            f"the class {fields[0]} is not one of 0 to {classes - 1}", Hint("; see {}", "labels")
        )
    if not all(abs(x) <= _FURTHEST for x in box[:4]) or min(box[2:4]) < 0 or math.isnan(box[-1]):
        raise ValueError(
            f"{' '.join(fields[1:])} is not a centre and a size, as shares of the image"
        )
    return numbers
