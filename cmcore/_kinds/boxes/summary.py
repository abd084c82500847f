"""COCO's twelve figures, from one search for overlaps that serves all its thresholds and sizes."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.options import BoxFormat, OnInvalid
from cmcore._core.pickling import exported_from
from cmcore._core.spec import make_spec
from cmcore._kinds.boxes.accumulator import BOXES
from cmcore._kinds.boxes.coco import ImageFiles
from cmcore._kinds.boxes.files import are_files, read_images
from cmcore._kinds.boxes.images import Objects, Scene, read_scene
from cmcore._kinds.boxes.matching import overlapping, ranks_in_images
from cmcore._kinds.boxes.ranking import interpolated_area

_IOUS = np.linspace(0.5, 0.95, 10)
_SIZES = {"": (0, 1e10), "_small": (0, 32**2), "_medium": (32**2, 96**2), "_large": (96**2, 1e10)}
_CAPS = (1, 10, 100)  # detections of a class in an image

TITLES = {"ap": "AP", "ap50": "AP50", "ap75": "AP75"}
TITLES |= {f"ap{size}": f"AP, {size[1:]}" for size in _SIZES if size}
TITLES |= {f"ar{cap}": f"AR{cap}" for cap in _CAPS}
TITLES |= {f"ar{size}": f"AR, {size[1:]}" for size in _SIZES if size}


@exported_from("cmcore")
def coco_summary(
    *, preds: Any, targets: Any, box_format: BoxFormat = "xyxy", on_invalid: OnInvalid = "raise"
) -> dict[str, float]:
    """The twelve figures that pycocotools prints for boxes, with NaN in place of its -1.

    The keys are "ap", "ap50", "ap75", "ar1", "ar10" and "ar100", and "ap" and "ar" followed by
    "_small", "_medium" or "_large". YOLO's folders have no sizes in pixels, so those are NaN.

    Args:
        preds: COCO's results, as a path or loaded; a folder of YOLO's; or a dict for each image,
            as in `BoxConfusionMatrix.update`.
        targets: the truth, in the same form. A truth's own "area" decides its size.
        box_format: that of the boxes in images' dicts.
        on_invalid: "skip" leaves out invalid boxes, such as those of an unknown category.

    >>> found = {"boxes": [[0, 0, 10, 8]], "labels": [0], "scores": [0.9]}
    >>> truth = {"boxes": [[0, 0, 10, 11]], "labels": [0]}
    >>> figures = coco_summary(preds=[found], targets=[truth])
    >>> figures["ap"], figures["ap50"], figures["ap_large"]
    (0.5, 1.0, nan)
    """
    options: dict[str, Any] = {"box_format": box_format, "on_invalid": on_invalid}
    if are_files(targets):
        return summary_of_files(read_images(preds, targets, options))
    spec = make_spec(BOXES, labels=BOXES.found_labels(preds, targets), store="sparse", **options)
    return _summary(read_scene(spec, preds, targets))


def summary_of_files(files: ImageFiles) -> dict[str, float]:
    if not files.has_scores:
        raise ValueError("average precision ranks detections by their scores, and these have none")
    spec = make_spec(BOXES, **files.options | {"store": "sparse"})
    scene = read_scene(spec, files.preds, files.targets)._replace(ids=files.ids)
    by_size = () if files.has_pixels else tuple(size for size in _SIZES if size)
    return {key: math.nan if key.endswith(by_size) else x for key, x in _summary(scene).items()}


class _Matches(NamedTuple):
    """Of shape (sizes, IoU thresholds, detections)."""

    is_hit: HostArray
    is_counted: HostArray


def _summary(scene: Scene) -> dict[str, float]:
    detections, truths = scene.detections, scene.truths
    if scene.overlaps:
        raise ValueError('the summary needs boxes; with "overlaps", see average_precision')
    rank = ranks_in_images(detections, detections.is_valid)
    is_ranked = detections.is_valid & (rank < _CAPS[-1])
    is_sought = _are_of_size(truths) & truths.is_valid & (truths.score == 0)
    matches = _matched(scene, is_ranked, rank, is_sought)

    # Equal scores go by their images' ids, and then as they were given.
    order = np.flatnonzero(is_ranked)
    image = np.argsort(np.argsort(scene.ids, kind="stable"))[detections.image[order]]
    order = order[np.lexsort((image, -detections.score[order], detections.label[order]))]
    labels, found = detections.label[order], {key: list[float]() for key in TITLES}
    for label in np.unique(truths.label[is_sought.any(axis=0)]):
        own = order[slice(*np.searchsorted(labels, [label, label + 1]))]
        sought = np.count_nonzero(is_sought[:, truths.label == label], axis=1)
        for size, total, *of_size in zip(_SIZES, sought, *matches, strict=True):
            if not total:
                continue
            is_hit, is_counted = (x.take(own, axis=1) for x in of_size)
            areas = [
                interpolated_area(x[y], total) for x, y in zip(is_hit, is_counted, strict=True)
            ]
            found[f"ap{size}"] += areas
            if size:
                found[f"ar{size}"].append(is_hit.sum(axis=1).mean() / total)
                continue
            found["ap50"].append(areas[0])
            found["ap75"].append(areas[5])
            for cap in _CAPS:
                found[f"ar{cap}"].append(is_hit[:, rank[own] < cap].sum(axis=1).mean() / total)
    return {key: float(np.mean(x)) if x else math.nan for key, x in found.items()}


def _are_of_size(objects: Objects) -> HostArray:
    return np.array(
        [(low <= objects.area) & (objects.area <= high) for low, high in _SIZES.values()]
    )


def _matched(scene: Scene, is_ranked: HostArray, rank: HostArray, is_sought: HostArray) -> _Matches:
    """A round takes the next detection of every class in every image, which cannot compete.

    It gets the free truth that it overlaps most, and only failing that one that is not sought: a
    crowd, or one of another size. It is then not counted; nor is a miss of another size.
    """
    detections, is_crowd = scene.detections, scene.truths.score != 0
    found, truth, overlap = overlapping(scene, is_ranked, _IOUS[0])
    order = np.lexsort((-truth, -overlap, found, rank[found]))
    rounds = np.split(order, np.flatnonzero(np.diff(rank[found[order]])) + 1) if order.size else []
    is_free = np.ones((len(_SIZES), _IOUS.size, is_crowd.size), bool)
    is_hit = np.zeros((len(_SIZES), _IOUS.size, rank.size), bool)
    is_counted = np.repeat(_are_of_size(detections)[:, None], _IOUS.size, axis=1)
    for pairs in rounds:
        own, theirs, size = found[pairs], truth[pairs], pairs.size
        is_open = is_free[..., theirs] & (overlap[pairs] >= _IOUS[:, None])
        place = np.arange(size) + size * ~is_sought[:, None, theirs]
        starts = np.flatnonzero(np.diff(own, prepend=-1))
        best = np.minimum.reduceat(np.where(is_open, place, 2 * size), starts, axis=-1)
        of_size, of_iou, _ = np.nonzero(is_matched := best < 2 * size)
        chosen, is_wanted = best[is_matched] % size, best[is_matched] < size
        is_free[of_size, of_iou, theirs[chosen]] = is_crowd[theirs[chosen]]
        is_hit[of_size, of_iou, own[chosen]] = is_counted[of_size, of_iou, own[chosen]] = is_wanted
    return _Matches(is_hit, is_counted)
