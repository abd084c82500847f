"""Reads a list of images' dicts into flat, checked arrays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import Array, HostArray
from cmcore._core.classes import label_or_none
from cmcore._core.errors import Hint, InputError, InvalidLabelError, Parts
from cmcore._core.spec import Spec, matrix_spec
from cmcore._data.unpack import as_array, concatenated, unpack
from cmcore._engine.advice import counted
from cmcore._engine.host_values import read_on_host
from cmcore._engine.registry import backend_named, on_host
from cmcore._engine.shapes import TARGETS

_KEYS = ("image_id", "file_name")  # by which images pair, if both sides have one
_FIELDS = ("boxes", "labels", "scores", "iscrowd", "area", "overlaps", "mask")

Images = Sequence[Mapping[str, Any]]


class Objects(NamedTuple):
    """The detections, or the truths, of all images."""

    image: HostArray
    label: HostArray  # a position
    boxes: HostArray  # as they were given
    edges: HostArray  # rows of left, top, right, bottom and area
    score: HostArray  # of a truth, whether it is a crowd
    is_valid: HostArray
    area: HostArray  # that decides its size: a truth's own if it has one, or else the box's


class Scene(NamedTuple):
    detections: Objects
    truths: Objects
    images: int
    overlaps: dict[int, HostArray]  # by image, where they were given
    ids: Sequence[Any]  # the images' own if all have one, or else their positions


def read_scene(spec: Spec, preds: Any, targets: Any) -> Scene:
    preds, targets = _as_images("preds", preds), _as_images("targets", targets)
    if len(preds) != len(targets):
        raise ValueError(f"preds has {len(preds):,} images, and targets {len(targets):,}")
    preds = _in_order_of(targets, preds)
    unboxed = {number for number, image in enumerate(preds) if image.get("overlaps") is not None}
    sides = _Side("preds", preds, unboxed), _Side("targets", targets, unboxed)
    detections, truths = sides[0].objects(spec, "scores"), sides[1].objects(spec, "iscrowd")
    overlaps = {number: _overlaps(preds[number], number, sides) for number in sorted(unboxed)}
    if overlaps:
        starts = np.searchsorted(detections.image, list(overlaps)).tolist()
        for start, table in zip(starts, overlaps.values(), strict=True):
            detections.is_valid[start : start + len(table)] &= ~np.isnan(table).any(axis=1)

    least = spec.arguments["min_score"]
    if spec.on_invalid == "raise":
        sides[0].check(spec, ~detections.is_valid & ~(detections.score < least))
        sides[1].check(spec, ~truths.is_valid)
    ids = [image.get("image_id") for image in targets]
    ids = list(range(len(ids)) if any(x is None for x in ids) else map(label_or_none, ids))
    return Scene(detections, truths, len(preds), overlaps, ids)


def _in_order_of(targets: Images, preds: Images) -> Images:
    """Paired by a key that all images have, or else by position."""
    for key in _KEYS:
        if all(image.get(key) is not None for image in (*targets, *preds)):
            wanted, given = ([label_or_none(x[key]) for x in side] for side in (targets, preds))
            if wanted == given:
                return preds
            by_key = dict(zip(given, preds, strict=True))
            if lacking := [x for x in wanted if x not in by_key]:
                raise InputError(f"targets has the {key} {lacking[0]!r}, and preds does not")
            if len(set(wanted)) < len(wanted):
                raise InputError(f"a {key} occurs more than once, so the images cannot be paired")
            return [by_key[x] for x in wanted]
    return preds


def labels_of_images(preds: Any, targets: Any) -> HostArray:
    sides = {"preds": _as_images("preds", preds), "targets": _as_images("targets", targets)}
    labels = [_array(image.get("labels", ())).ravel() for side in sides.values() for image in side]
    found: HostArray = concatenated([x for x in labels if x.size] or [np.zeros(0, int)])
    return found


def _as_images(name: str, given: Any) -> Sequence[Mapping[str, Any]]:
    is_several = isinstance(given, Iterable) and not isinstance(given, Mapping)
    images = list(given) if is_several else [given]
    if not all(isinstance(image, Mapping) for image in images):
        raise TypeError(f'{name} must be a list with a dict of "boxes" and "labels" for each image')
    return [_unpadded(image) for entry in images for image in _unstacked(entry)]


def _unstacked(entry: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """A dict whose boxes have the shape (B, N, 4) holds B images."""
    boxes = entry.get("boxes")
    shape = getattr(boxes, "shape", None)
    is_stack = len(shape) == 3 if shape else _depth(boxes) == 3
    if not is_stack:
        return [entry]
    fields = {key: entry[key] for key in _FIELDS + _KEYS if entry.get(key) is not None}
    fields = {key: x if isinstance(x, (list, tuple)) else _array(x) for key, x in fields.items()}
    if len(sizes := {len(x) for x in fields.values()}) > 1:
        raise ValueError(
            f"boxes with three axes are those of {len(fields['boxes']):,} images, so labels "
            "and the "
            "other fields need a row for each of them"
        )
    return [{key: x[i] for key, x in fields.items()} for i in range(sizes.pop())]


def _depth(x: Any) -> int:
    if isinstance(x, (list, tuple)):
        return 1 + next(
            (_depth(entry) for entry in x if not hasattr(entry, "__len__") or len(entry)), 0
        )
    return len(getattr(x, "shape", ()))


def _unpadded(image: Mapping[str, Any]) -> Mapping[str, Any]:
    """A "mask" with more than a flag for each box is a picture, and not for cmcore."""
    if image.get("mask") is None or _depth(image["mask"]) != 1:
        return image
    is_kept, fields = _array(image["mask"]).astype(bool), dict(image)
    for key in _FIELDS if is_kept.size else ():
        if image.get(key) is not None:
            if len(x := _array(image[key])) != is_kept.size:
                raise ValueError(
                    f"an image's mask has {is_kept.size} flags, and its {key} {len(x)} entries"
                )
            fields[key] = x[is_kept]
    return fields


def _array(x: Any) -> HostArray:
    array: HostArray = x if type(x) is np.ndarray else on_host(as_array(unpack(x)))
    return array


class _Side:
    def __init__(self, name: str, images: Sequence[Mapping[str, Any]], unboxed: set[int]) -> None:
        self._name, self._images, self._unboxed = name, images, unboxed
        labels = [self._field(number, "labels") for number in range(len(images))]
        self.sizes = [x.size for x in labels]
        self._image = np.repeat(np.arange(len(images)), self.sizes)
        self._labels = concatenated([x.reshape(-1) for x in labels if x.size] or [np.zeros(0, int)])
        self.boxes = self._numbers("boxes", 4, unboxed)

    def _field(self, number: int, key: str) -> HostArray:
        image = self._images[number]
        if image.get(key) is None and image:
            raise ValueError(
                f"image {number} of {self._name} has no {key!r}; its keys are {list(image)}"
            )
        return _array(image.get(key, ()))

    def _numbers(self, key: str, width: int, lacking: set[int]) -> HostArray:
        parts = [np.zeros(0)]
        for number, size in enumerate(self.sizes):
            is_absent = number in lacking or (not size and key not in self._images[number])
            x = np.zeros(size * width) if is_absent else self._field(number, key)
            is_turned = width > 1 and x.ndim > 1 and x.size and x.shape[-1] != width
            if x.size != size * width or is_turned:
                raise ValueError(
                    f"image {number} of {self._name} has {size} labels, so its {key} must have "
                    f"shape {(size, width) if width > 1 else (size,)}, not {x.shape}"
                )
            if x.dtype.kind in "SUT":
                raise TypeError(f"the {key} of image {number} of {self._name} must be numbers")
            parts.append(x.reshape(-1) if x.dtype.kind in "biuf" else x.astype(float).reshape(-1))
        return np.concatenate(parts).astype(np.float64, copy=False).reshape(-1, width)

    def objects(self, spec: Spec, key: str) -> Objects:
        lacking = {n for n, x in enumerate(self._images) if key == "iscrowd" and x.get(key) is None}
        self._scores = self._numbers(key, 1, lacking)[:, 0]
        label, self._is_unknown = np.zeros(0, np.int64), np.zeros(self._labels.size, bool)
        if self._labels.size:
            ops, own = backend_named("numpy").ops, spec.derived(_of_own_classes)
            reading = read_on_host(ops, own, TARGETS, self._labels, None)
            label = np.asarray(reading.value, np.int64)
            self._is_unknown |= False if reading.invalid is None else reading.invalid
        edges, is_box = _edges(self.boxes, spec.arguments["box_format"])
        self._is_padding = self._padding()
        is_valid = is_box & ~self._is_unknown & ~np.isnan(self._scores) & ~self._is_padding
        area = self._areas(edges[4]) if self._name == "targets" else edges[4]
        return Objects(self._image, label, self.boxes, edges, self._scores, is_valid, area)

    def _areas(self, of_boxes: HostArray) -> HostArray:
        is_lacking = np.array([x.get("area") is None for x in self._images], bool)
        if is_lacking.all():
            return of_boxes
        own = self._numbers("area", 1, set(np.flatnonzero(is_lacking).tolist()))[:, 0]
        return np.where(is_lacking[self._image] | np.isnan(own), of_boxes, own)

    def _padding(self) -> Array:
        """Boxes of zeros without a score, where those fill images up to one length."""
        is_zero: Any = ~self.boxes.any(axis=1) & ~(self._scores > 0)
        if not is_zero.any():
            return is_zero
        is_open = [
            n not in self._unboxed and x.get("mask") is None for n, x in enumerate(self._images)
        ]
        is_zero &= np.array(is_open)[self._image]
        sizes = np.array(self.sizes)
        last = sizes.cumsum() - 1
        ends_in_two = (is_zero[last] & is_zero[np.maximum(last - 1, 0)] & (sizes > 1)).any()
        are_alike = sizes.size > 1 and (sizes == sizes[0]).all() and is_zero[last].any()
        return is_zero & (ends_in_two or are_alike)

    def check(self, spec: Spec, is_invalid: HostArray) -> None:
        if not (count := int(is_invalid.sum())):
            return
        first = int(is_invalid.argmax())
        noun = "prediction" if self._name == "preds" else "target"
        number = int(self._image[first])
        raise InvalidLabelError(
            f"{counted(count, 'invalid ' + noun)}, such as one in image {number} with ",
            *self._fault(spec, first),
            ". Nothing from this batch was counted.",
            row=number,
        )

    def _fault(self, spec: Spec, place: int) -> Parts:
        box, form = self.boxes[place], spec.arguments["box_format"]
        if self._is_unknown[place]:
            [label], classes = self._labels[[place]].tolist(), spec.derived(_of_own_classes).classes
            said = f"the label {label!r}: the classes are {classes.describe()}"
            if isinstance(label, int) and classes.find(label + 1) is not None:
                said += "; if this side is numbered from 0, add 1 to its labels"
            return [said, Hint("; if they have other values, give {}", "labels={value: name, ...}")]
        if self._is_padding[place]:
            return ['a box of zeros; give each dict a "mask" that is true for the real boxes']
        if _edges(box[None], form)[1].all():
            return ["a NaN among its scores, overlaps or crowd flags"]
        if not np.isfinite(box).all():
            return [f"the box {box.tolist()}, which is not finite"]
        said = f"the box {box.tolist()}, whose size is negative as {form}"
        if form == "xyxy" and not (self.boxes[:, 2:] < 0).any():
            said += '; if the last two are a width and a height, give box_format="xywh" or "cxcywh"'
        return [said]


def _of_own_classes(spec: Spec) -> Spec:
    return matrix_spec(spec.reported.proper, spec.arguments["labels"], store="sparse")


def _edges(boxes: HostArray, form: str) -> tuple[HostArray, HostArray]:
    """In the order of COCO's own arithmetic, so that an IoU at the threshold falls alike."""
    edges = np.empty((5, len(boxes)))
    edges[:4] = boxes.T
    start, end = edges[:2], edges[2:4]
    with np.errstate(invalid="ignore", over="ignore"):
        size = end - start if form == "xyxy" else end.copy()
        if form == "cxcywh":
            start -= size / 2
        if form != "xyxy":
            end += start
        edges[4] = size[0] * size[1]
    is_box: Any = np.isfinite(edges).all(axis=0) & (size >= 0).all(axis=0)
    edges[:, ~is_box] = 0
    return edges, is_box


def _overlaps(image: Mapping[str, Any], number: int, sides: Sequence[_Side]) -> HostArray:
    table = _array(image["overlaps"]).astype(np.float64)
    shape = tuple(side.sizes[number] for side in sides)
    if table.shape != shape and (table.size or all(shape)):
        raise ValueError(
            f"the overlaps of image {number} must have shape {shape}, detections by truths, not "
            f"{table.shape}"
        )
    if (table < 0).any() or (table > 1.001).any():
        raise ValueError(f"the overlaps of image {number} must lie between 0 and 1")
    return table.reshape(shape)
