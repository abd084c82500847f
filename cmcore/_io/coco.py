"""COCO's files of annotations and of results, as a dict for each image."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from cmcore._meaning.identity import loosely
from cmcore._model.options import FilePath

Images = list[dict[str, list[Any]]]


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
            raise ValueError(
                f"{path}: {noun} {number} is in the image {image_id!r}, which the truth lacks"
                + "; one file has its ids as text" * (str(image_id) in map(str, images))
            )
        for listed, value in zip(images[image_id].values(), values, strict=True):
            listed.append(value)
    return list(images.values())
