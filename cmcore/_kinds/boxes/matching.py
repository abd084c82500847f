"""Pairs detections with truths: first within each class as COCO does, then across classes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from cmcore._core import limits
from cmcore._core.arrays import HostArray
from cmcore._core.spec import Spec
from cmcore._kinds.boxes.images import Objects, Scene, read_scene
from cmcore._kinds.matches import INVALID, LEFT_OUT, Pairs

_HIGHEST_IOU = 1 - 1e-10  # so that equal boxes match despite rounding

_Candidates = tuple[HostArray, HostArray, HostArray]  # detections, truths, and their overlaps


def match_boxes(spec: Spec, preds: Any, targets: Any) -> Pairs:
    """The matrix's pairs; with kept samples, also the detections that average precision ranks."""
    if spec.arguments["iou"] is None or spec.arguments["min_score"] is None:
        raise ValueError("boxes cannot be matched without an iou and a min_score")
    scene = read_scene(spec, preds, targets)
    is_counted = ~(scene.detections.score < spec.arguments["min_score"])
    pairs = _paired(spec, scene, is_counted)
    if not spec.keep_samples:
        return pairs
    is_ranked = _are_ranked(spec, scene.detections)
    is_same = np.array_equal(is_ranked, is_counted)
    return pairs.with_ranked(pairs if is_same else _paired(spec, scene, is_ranked))


def _are_ranked(spec: Spec, detections: Objects) -> HostArray:
    """As in COCO: the `max_detections` highest scores of each class in each image."""
    most, least = spec.arguments["max_detections"], spec.arguments["ranked_from"]
    is_ranked = detections.is_valid & (True if least is None else detections.score >= least)
    if most is not None and np.bincount(detections.image, minlength=1).max() > most:
        is_ranked &= ranks_in_images(detections, is_ranked) < most
    return is_ranked


def ranks_in_images(detections: Objects, is_kept: HostArray) -> HostArray:
    """How many kept detections of its class and image come before each one that is kept."""
    places, ranks = np.flatnonzero(is_kept), np.zeros(is_kept.size, np.int64)
    labels = detections.label[places]
    keys = detections.image[places] * (labels.max(initial=0) + 1) + labels
    order = np.lexsort((-detections.score[places], keys))
    ranks[places[order]] = np.arange(order.size) - np.searchsorted(keys[order], keys[order])
    return ranks


def overlapping(scene: Scene, is_usable: HostArray, least: float) -> _Candidates:
    """All the pairs of one class that overlap enough."""
    none, room = np.zeros(0, np.int64), np.full(scene.images, 2**62)
    parts = [(none, none, none), *_of_boxes(scene, is_usable, least, room)]
    found, truth, overlap = map(np.concatenate, zip(*parts, strict=True))
    is_pair = scene.truths.is_valid[truth] & (
        scene.detections.label[found] == scene.truths.label[truth]
    )
    return found[is_pair], truth[is_pair], overlap[is_pair]


def _paired(spec: Spec, scene: Scene, is_kept: HostArray) -> Pairs:
    detections, truths, background = scene.detections, scene.truths, spec.reported.proper
    is_usable, is_crowd = is_kept & detections.is_valid, truths.score != 0
    found, truth = _best_first(scene, is_usable, min(spec.arguments["iou"], _HIGHEST_IOU))

    is_same, is_single = detections.label[found] == truths.label[truth], ~is_crowd[truth]
    partners: dict[int, int] = {}
    _take(partners, found[is_same & is_single], truth[is_same & is_single])
    is_absorbed = np.zeros(is_kept.size, bool)
    is_absorbed[found[is_same & ~is_single]] = True
    is_absorbed[list(partners)] = False
    is_other = ~is_same & is_single & ~is_absorbed[found]
    _take(partners, found[is_other], truth[is_other])

    true, taken = np.where(is_absorbed, LEFT_OUT, background), list(partners.values())
    true[list(partners)] = truths.label[taken]
    pred = np.where(detections.is_valid, detections.label, INVALID)
    is_missed = ~(is_crowd & truths.is_valid)
    is_missed[taken] = False
    missed = np.where(truths.is_valid, truths.label, INVALID)[is_missed]
    pairs = Pairs(pred[is_kept], true[is_kept], detections.image[is_kept], scene.images)
    if not spec.keep_samples:
        return pairs.plus(background, missed, truths.image[is_missed])
    pairs = pairs._replace(scores=detections.score[is_kept], details=detections.boxes[is_kept])
    return pairs.plus(background, missed, truths.image[is_missed], truths.boxes[is_missed])


def _take(partners: dict[int, int], found: HostArray, truth: HostArray) -> None:
    taken = set(partners.values())
    for detection, candidate in zip(found.tolist(), truth.tolist(), strict=True):
        if candidate not in taken and detection not in partners:
            partners[detection] = candidate
            taken.add(candidate)


def _best_first(scene: Scene, is_usable: HostArray, least: float) -> tuple[HostArray, HostArray]:
    """Pairs that overlap enough: by falling score, then falling overlap, then the later truth."""
    none = np.zeros(0, np.int64)
    # How many more pairs each image may have. Below 0 it is a pile, with too many to sort.
    room = limits.BOX_PAIRS_OF_AN_IMAGE + limits.BOX_PAIRS_OF_A_DETECTION * np.bincount(
        scene.detections.image, minlength=scene.images
    )
    parts: list[Any] = [
        (none, none, none),
        *_of_boxes(scene, is_usable, least, room),
        *_as_given(scene, least, room),
    ]
    if piles := np.flatnonzero(room < 0).tolist():
        parts = [tuple(x[room[scene.truths.image[part[1]]] >= 0] for x in part) for part in parts]
        parts += [_of_a_pile(scene, image, is_usable, least) for image in piles]
    found, truth, overlap = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((-truth, -overlap, found, -scene.detections.score[found]))
    order = order[is_usable[found[order]] & scene.truths.is_valid[truth[order]]]
    return found[order], truth[order]


def _of_a_pile(scene: Scene, image: int, is_usable: HostArray, least: float) -> _Candidates:
    """Only the pairs that the two passes will take, found a detection at a time."""
    detections, truths, table = scene.detections, scene.truths, scene.overlaps.get(image)
    (start, end), (first, last) = (np.searchsorted(x.image, [image, image + 1]) for x in scene[:2])
    left = start + np.argsort(-detections.score[start:end], kind="stable")
    left, theirs = left[is_usable[left]].tolist(), np.arange(first, last)[::-1]  # the later first
    edges = truths.edges[:, theirs].copy()
    label = truths.label[theirs]
    is_crowd = truths.score[theirs] != 0
    is_free, pairs = truths.is_valid[theirs], []
    for is_first_pass in (True, False):
        unmatched = []
        for found in left:
            is_open = is_free & (label == detections.label[found] if is_first_pass else ~is_crowd)
            if is_open.any():
                own = detections.edges[:, found : found + 1]
                overlap = (
                    _overlap(own, edges, is_crowd) if table is None else table[found - start, ::-1]
                )
                is_open &= overlap >= least
            if not is_open.any():
                unmatched.append(found)
                continue
            is_single = is_open & ~is_crowd
            best = np.where(is_single if is_single.any() else is_open, overlap, -1).argmax()
            is_free[best] = is_crowd[best]
            pairs.append((found, theirs[best]))
        left = unmatched
    taken, truth = np.array(pairs, np.int64).reshape(-1, 2).T
    return taken, truth, np.ones(taken.size)


def _as_given(scene: Scene, least: float, room: HostArray) -> Iterator[_Candidates]:
    for image, table in scene.overlaps.items():
        room[image] -= np.count_nonzero(table >= least)
        if room[image] < 0:
            continue
        found, truth = np.nonzero(table >= least)
        first, second = (np.searchsorted(x.image, image) for x in (scene.detections, scene.truths))
        yield found + first, truth + second, table[found, truth]


def _of_boxes(
    scene: Scene, is_usable: HostArray, least: float, room: HostArray
) -> Iterator[_Candidates]:
    """Each truth against the detections of its image, a run of truths at a time."""
    detections, truths, usable = scene.detections, scene.truths, np.flatnonzero(is_usable)
    left, right = detections.edges[0, usable], detections.edges[2, usable]
    bounds = np.searchsorted(detections.image[usable], np.arange(scene.images + 1))
    firsts, counts = bounds[truths.image], np.diff(bounds)[truths.image]
    ends, start = np.cumsum(counts), 0
    while start < counts.size:
        stop = int(np.searchsorted(ends, ends[start] + limits.BOX_PAIRS_AT_ONCE, side="right"))
        run = slice(start, stop)
        own = counts[run] * (room[truths.image[run]] >= 0)
        place = np.arange(own.sum()) + np.repeat(firsts[run] - (np.cumsum(own) - own), own)
        # Most pairs do not even share a column of pixels.
        is_near = left.take(place) < np.repeat(truths.edges[2, run], own)
        is_near &= right.take(place) > np.repeat(truths.edges[0, run], own)
        near = np.flatnonzero(is_near)
        found, truth = usable[place[near]], np.repeat(np.arange(start, stop), own)[near]
        overlap = _overlap(
            detections.edges.take(found, 1), truths.edges.take(truth, 1), truths.score[truth] != 0
        )
        is_enough = overlap >= least
        np.subtract.at(room, truths.image[truth[is_enough]], 1)
        yield found[is_enough], truth[is_enough], overlap[is_enough]
        start = stop


def _overlap(a: HostArray, b: HostArray, is_crowd: HostArray) -> HostArray:
    """Of detections' and truths' edges: the IoU, or how much of a detection a crowd covers."""
    width, height = np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2])
    shared = width * np.maximum(height, 0)
    whole = np.where(is_crowd, a[4], a[4] + b[4] - shared)
    overlap: HostArray = shared / np.where(whole > 0, whole, 1)
    return overlap
