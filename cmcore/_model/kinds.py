"""The kinds of count. Code that treats them differently asks these records."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from cmcore._model.options import UnsaidNumber

USUAL_K = UnsaidNumber(5)
Origin: TypeAlias = Literal["matches", "ranks", "scores"]


@dataclass(frozen=True, eq=False)
class Kind:
    name: str  # as files have it
    row: Literal["class", "threshold", "rank"]  # what a table's rows are; its columns are the truth
    # Its options and their defaults, by the version of the stored form that brought them.
    versions: Mapping[int, Mapping[str, Any]]
    must_agree: tuple[str, ...] = ()  # options that change what a cell means

    origin: Origin | None = None  # set if it has only some metrics
    metrics: tuple[str, ...] = ()  # those
    lacks: str = ""  # what the others need
    reported: tuple[str, ...] = ("precision", "recall", "specificity")
    compared: tuple[str, ...] = ("accuracy", "f1")
    averages: tuple[str, ...] = ("macro", "weighted")

    unit: str = "sample"  # what a cell counts
    units: str = "samples"
    details: int = 0  # how many numbers say where a kept one is in its image or sentence

    defaults: Mapping[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        every = {name: x for options in self.versions.values() for name, x in options.items()}
        object.__setattr__(self, "defaults", every)

    def check_has(self, metric: str) -> None:
        if self.metrics and metric not in self.metrics:
            raise ValueError(f"{metric} needs {self.lacks}; choose from {', '.join(self.metrics)}")


# Options that cmcore sets itself, to remember how some counts came about.
INNER_OPTIONS = (
    "is_found",  # whether the classes came from the data
    "thresholds_are_scores",  # whether they did too; they are then on the scores' own scale
    "exact_for",  # the total of the data whose scores they are
    "ranked_from",  # of boxes stored before version 4: the least score that was kept
)

_CLASSES = {"num_classes": None, "labels": None}
_READING = {"ignore_index": None, "class_axis": None, "weighted": False, "on_invalid": "raise"}
_SCORES = {"score_type": None}
_FOUND = {"is_found": False}
_KEEPING = {"groups": None, "store": "dense", "keep_samples": False}
_SQUARE = {"rows": "pred", "on_invalid": "raise", "groups": None, "store": "dense"}
_OF_TARGETS = ("recall", "sensitivity", "fnr")
_OF_OVERLAP = ("precision", "ppv", "fdr", "f1", "fbeta", "dice", "iou", "fowlkes_mallows")

MATRIX = Kind(
    "matrix",
    "class",
    {
        1: _CLASSES | _READING | _SQUARE | {"threshold": None, "one_hot": None},
        2: {"positive": None, "catch_all": None, "keep_samples": False},
        4: _SCORES | _FOUND,
    },
)
MULTILABEL = Kind(
    "multilabel",
    "class",
    {
        1: _READING | {"num_labels": None, "labels": None, "threshold": None, "rows": "pred"},
        3: _KEEPING,
        4: _SCORES | _FOUND,
    },
)
SWEEP = Kind(
    "sweep",
    "threshold",
    {
        1: _CLASSES | _READING | {"thresholds": "auto", "one_hot": None},
        2: {"exact_for": None, "multilabel": False},
        3: _KEEPING | {"positive": None, "rows": "pred"},
        4: _SCORES | _FOUND | {"thresholds_are_scores": False},
    },
    reported=("roc_auc", "average_precision"),
    compared=("roc_auc", "average_precision"),
)
TOP_K = Kind(
    "top-k",
    "rank",
    {
        2: _CLASSES | _READING | {"k": USUAL_K, "one_hot": None, "groups": None},
        3: {"store": "dense", "keep_samples": False},
        4: _FOUND,
    },
    origin="ranks",
    metrics=("accuracy", "error_rate", "balanced_accuracy", *_OF_TARGETS),
    lacks="one predicted class for each sample, which top-k does not have",
    reported=("recall",),
    compared=("accuracy", "recall"),
)
# Top-k at one k, as a matrix with hits on the diagonal and misses in a catch-all. It is not stored.
HITS = replace(TOP_K, name="hits", row="class", versions=MATRIX.versions)
BOXES = Kind(
    "boxes",
    "class",
    {
        2: _CLASSES | _SQUARE | {"iou": 0.5, "min_score": 0.25, "box_format": "xyxy"},
        3: {"keep_samples": False},
        4: {"max_detections": 100, "ranked_from": None},
    },
    must_agree=("iou", "min_score"),
    origin="matches",
    metrics=_OF_OVERLAP + _OF_TARGETS,
    lacks="true negatives, which boxes and spans do not have",
    reported=("precision", "recall", "f1"),
    compared=("precision", "recall", "f1"),
    averages=("micro", "macro"),
    unit="box",
    units="boxes",
    details=4,
)
SPANS = replace(
    BOXES,
    name="spans",
    versions={
        2: _SQUARE | {"labels": None, "scheme": None, "tags": None, "ignore_index": -100},
        3: {"keep_samples": False},
    },
    must_agree=("scheme",),
    unit="span",
    units="spans",
    details=2,
)

KINDS = {kind.name: kind for kind in (MATRIX, MULTILABEL, SWEEP, TOP_K, HITS, BOXES, SPANS)}
KIND_OF_ORIGIN: Mapping[str, Kind] = {"matches": BOXES, "ranks": TOP_K}
