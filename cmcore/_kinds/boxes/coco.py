"""COCO's annotations and results, from files or as they were loaded, as a dict for each image."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.classes import loosely
from cmcore._core.kind import Options

ROTATED = (
    "holds rotated boxes, which cmcore does not measure; in Python, give each image's "
    'dict a matrix of "overlaps"'
)
_NUMBERS = {int, float}


class ImageFiles(NamedTuple):
    options: Options  # the labels, and the format of the boxes
    ids: list[Any]
    preds: list[dict[str, Any]]
    targets: list[dict[str, Any]]
    has_scores: bool = True
    has_pixels: bool = True  # or else sizes are shares of the image


class _Entries:
    """A list of dicts. `name` is that of its file, for errors."""

    def __init__(self, name: Any, noun: str, entries: Any) -> None:
        if not isinstance(entries, list) or not all(isinstance(x, Mapping) for x in entries[:1]):
            raise ValueError(f"{name} has no list of {noun} entries")
        self.name, self.noun, self._entries = name, noun, entries

    def optional(self, key: str) -> list[Any]:
        return [x.get(key) if isinstance(x, dict) else None for x in self._entries]

    def column(self, key: str) -> list[Any]:
        values = self.optional(key)
        if not _are_fit(key, values):  # as NumPy's are not, before this
            values = [x.tolist() if hasattr(x, "tolist") else x for x in values]
            for number, value in enumerate(values):
                if not _are_fit(key, [value]):
                    fault = "no" if value is None else f"{str(value)[:60]!r} as its"
                    raise ValueError(f"{self.name}: {self.noun} {number} has {fault} {key}")
        return values

    def by_image(self, places: HostArray, images: int, **more: HostArray) -> list[dict[str, Any]]:
        first = self._entries[0] if self._entries else {}
        if "rbox" in first or np.size(first.get("bbox", ())) == 5:
            raise ValueError(f"{self.name} {ROTATED}")
        numbers = np.fromiter(itertools.chain.from_iterable(self.column("bbox")), np.float64)
        order, ends = (
            np.argsort(places, kind="stable"),
            np.bincount(places, minlength=images).cumsum(),
        )
        columns = {"boxes": numbers.reshape(-1, 4), **more}
        parts = [np.split(column[order], ends[:-1]) for column in columns.values()]
        return [dict(zip(columns, own, strict=True)) for own in zip(*parts, strict=True)][:images]


def _are_fit(key: str, values: list[Any]) -> bool:
    types = set(map(type, values))
    if key != "bbox":
        return types <= (_NUMBERS if key == "score" else {str, *_NUMBERS})
    if not (types <= {list, tuple} and set(map(len, values)) <= {4}):
        return False
    return all(
        issubclass(x, (int, float, np.number))
        for x in set(map(type, itertools.chain.from_iterable(values)))
    )


def read_coco(given_truth: Any, given_results: Any) -> ImageFiles:
    """Each is a path, or what such a file holds."""
    (truth_name, truth), (name, results) = (
        _loaded(given_truth, "targets"),
        _loaded(given_results, "preds"),
    )
    if not isinstance(truth, dict) or not truth.keys() >= {"images", "categories", "annotations"}:
        raise ValueError(
            f'{truth_name} is not COCO\'s ground truth, which has "images", "categories" and '
            f'"annotations"; the truth comes first, and then the detections'
        )
    labels, own = _categories(truth_name, truth), {}
    if isinstance(results, dict):
        own = _categories(name, results) if results.get("categories") else {}
        results = results.get("annotations")
    images = _Entries(truth_name, "image", truth["images"])
    ids = list(dict.fromkeys(images.column("id")))
    real = _Entries(truth_name, "annotation", truth["annotations"])
    found = _Entries(name, "detection", results)

    areas = [x if type(x) in _NUMBERS else np.nan for x in real.optional("area")]
    targets = real.by_image(
        _places_by_id(real, ids),
        len(ids),
        labels=_as_labels(real.column("category_id")),
        iscrowd=np.array([x not in (None, 0, "0") for x in real.optional("iscrowd")], bool),
        area=np.array(areas, np.float64),
    )
    preds = found.by_image(
        _places_of_results(found, images, ids),
        len(ids),
        labels=_as_labels(_categories_of_results(found, real, own, labels)),
        scores=np.array(found.column("score"), np.float64),
    )
    return ImageFiles({"labels": labels, "box_format": "xywh"}, ids, preds, targets)


def _loaded(given: Any, name: str) -> tuple[Any, Any]:
    if not isinstance(given, (str, os.PathLike)):
        return name, given
    try:
        return given, json.loads(Path(given).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot read {given} as JSON: {error}") from None


def _as_labels(values: list[Any]) -> HostArray:
    return np.array(values, object if str in set(map(type, values)) else None)


def _categories(name: Any, content: dict[str, Any]) -> dict[Any, str]:
    entries = _Entries(name, "category", content["categories"])
    return dict(zip(entries.column("id"), map(str, entries.column("name")), strict=True))


def _categories_of_results(
    found: _Entries, real: _Entries, own: dict[Any, str], truth: dict[Any, str]
) -> list[Any]:
    """The truth's ids. Results that have categories of their `own` pair with those by name."""
    given = found.column("category_id")
    is_from_ultralytics = not own and any(found.optional("file_name")[:1])
    if is_from_ultralytics and 0 not in given and 0 in real.column("category_id"):
        raise ValueError(
            f"{found.name} numbers its classes from 1, as Ultralytics does, and the truth from 0; "
            "subtract 1 from each category_id, or list the results' categories beside them"
        )
    if own.items() <= truth.items():
        return given
    by_name = {loosely(name): value for value, name in truth.items()}
    ids = {x: x if truth.get(x) == name else by_name.get(loosely(name)) for x, name in own.items()}
    if unknown := [x for x in dict.fromkeys(given) if ids.get(x) is None]:
        raise ValueError(
            f"{found.name} has detections of the category {own.get(unknown[0], unknown[0])!r}, "
            "which the truth lacks"
        )
    return [ids[x] for x in given]


def _places_of_results(found: _Entries, images: _Entries, ids: list[Any]) -> HostArray:
    """By file name if both sides have one, or else by id, which may also be a file's stem."""
    files = [PureWindowsPath(x) for x in images.optional("file_name") if isinstance(x, str)]
    if len(files) == len({x.name for x in files}) == len(ids):
        names = found.optional("file_name")
        if set(map(type, names)) == {str}:
            bases = {x: PureWindowsPath(x).name for x in set(names)}
            return _places(found, [bases[x] for x in names], [x.name for x in files])
        stems = [int(x.stem) if x.stem.isdecimal() else x.stem for x in files]
        given = set(found.column("image_id"))
        if not given <= set(ids) and given <= set(stems) and len(set(stems)) == len(stems):
            return _places_by_id(found, stems)
    return _places_by_id(found, ids)


def _places_by_id(entries: _Entries, ids: list[Any]) -> HostArray:
    return _places(entries, entries.column("image_id"), ids)


def _places(entries: _Entries, given: list[Any], keys: list[Any]) -> HostArray:
    known = {key: place for place, key in enumerate(keys)}
    places = np.array([known.get(x, -1) for x in given], np.int64)
    if (places < 0).any():
        number = int(places.argmin())
        cause = f"{entries.noun} {number} is in the image {given[number]!r}, which the truth lacks"
        if str(given[number]) in map(str, keys):
            cause += "; one file has its ids as text"
        raise ValueError(f"{entries.name}: {cause}")
    return places
