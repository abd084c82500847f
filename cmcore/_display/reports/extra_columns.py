"""Columns of a report that are no function of outcomes to average: counts, and COCO's AP."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cmcore._display.reports.report import Column, Figure
from cmcore._model.arrays import HOST_OPS, HostArray
from cmcore._model.kinds import BOXES
from cmcore._model.spec import Spec
from cmcore._model.tally import Tally
from cmcore.metrics._define import DEFINITIONS, Exclude, positive_position, weighted_mean
from cmcore.metrics._detections import average_precisions
from cmcore.metrics._outcomes import Outcomes

COUNTS = ("tp", "fp", "fn", "tn")


class ExtraColumn(NamedTuple):
    column: Column
    values: HostArray  # for each class or group
    footer: Mapping[str, Figure]  # by its rows' names; the others stay blank


def split_off(spec: Spec, metrics: Any) -> tuple[Any, list[str]]:
    """The metrics, and the names of the extra columns that were among them."""
    names = (*COUNTS, "average_precision") if spec.kind is BOXES else COUNTS
    if isinstance(metrics, Mapping) or callable(metrics):
        return metrics, []
    listed = [metrics] if isinstance(metrics, str) else list(metrics)
    extra = [x for x in listed if isinstance(x, str) and x in names]
    rest = [x for x in listed if not (isinstance(x, str) and x in names)]
    return (rest if extra or not isinstance(metrics, tuple) else metrics), list(
        dict.fromkeys(extra)
    )


def extra_column(
    name: str, tally: Tally, pooled: Outcomes, shown: Outcomes, average: str, exclude: Exclude
) -> ExtraColumn:
    """Counts are summed over classes, without the background. `average` is that within groups."""
    by_group, included = shown is not pooled, DEFINITIONS["accuracy"].included(pooled, exclude)
    if name == "average_precision":
        if by_group:
            raise ValueError("average_precision is of all groups; for one, take group(...) first")
        areas, weights = average_precisions(tally), {"macro": 1.0, "weighted": pooled.support}
        means = {
            key: (float(weighted_mean(HOST_OPS, areas, included * x, np.nan)),)
            for key, x in weights.items()
        }
        return ExtraColumn(Column(name, "AP"), areas, means)
    if tally.spec.is_sweep:
        raise ValueError(f"{name} needs one threshold, as in sweep.at(0.5)")
    if name == "tn" or (name == "fp" and pooled.origin == "ranks"):
        tally.spec.kind.check_has(name)

    def summed(outcomes: Outcomes) -> Any:
        counts = getattr(outcomes, name)
        return counts[..., positive_position(pooled)] if average == "binary" else counts @ included

    footer = dict.fromkeys(("pooled", "micro", "binary"), (summed(pooled).item(),))
    return ExtraColumn(
        Column(name, name.upper()), summed(shown) if by_group else getattr(pooled, name), footer
    )
