"""Simulates how often a sweep's intervals hold the truth, and its comparisons' false alarms."""

from __future__ import annotations

import itertools
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

import cmcore
from benchmarks.coverage import ends_of, judged

_POPULATION, _GROUP_SIZE = 2_000_000, 10


class ScoreCase(NamedTuple):
    classes: int
    positives: int  # of each class, on average
    negatives: int  # of two classes
    gap: float  # between the means of positives and negatives, in standard deviations
    over: str = "samples"
    keeps: bool = False
    noise: str = "normal"  # or "skewed", "heavy-tailed" or "tied"

    @property
    def size(self) -> int:
        return (
            self.positives + self.negatives if self.classes == 2 else self.classes * self.positives
        )

    def models(self, size: int, rng: np.random.Generator) -> tuple[Any, list[Any]]:
        """Targets, and the scores of two models that are equally good and often agree."""
        shape = (size,) if self.classes == 2 else (size, self.classes)
        targets: Any
        is_true: Any
        if self.classes == 2:
            targets = is_true = rng.random(size) < self.positives / self.size
        else:
            targets = rng.integers(self.classes, size=size)
            is_true = np.eye(self.classes)[targets]
        gap = np.full(size, self.gap)
        if self.over == "groups":  # some patients are harder than others
            gap += np.repeat(rng.normal(size=size // _GROUP_SIZE), _GROUP_SIZE) * 0.7
        noise = rng.normal(size=shape)
        if self.noise == "skewed":  # a few positives look like clear negatives
            noise = 1 - rng.exponential(size=shape)
        elif self.noise == "heavy-tailed":
            noise = rng.standard_t(3, size=shape).clip(-20, 20)
        shared = (is_true.T * gap).T + 0.8 * noise
        logits = [shared + 0.6 * rng.normal(size=shape) for _ in range(2)]
        odds = [np.exp(x.round() if self.noise == "tied" else x) for x in logits]
        return targets, [x / (1 + x) if self.classes == 2 else x / x.sum(1)[:, None] for x in odds]

    def metrics(self) -> dict[str, str]:
        found = {name: name for name in ("roc_auc", "average_precision", "brier")}
        if self.classes == 2:
            found["recall at 0.9"] = "recall(at_specificity=0.9)"
            found["specificity at 0.9"] = "specificity(at_recall=0.9)"
            found["partial AUC to 0.2"] = "roc_auc(max_fpr=0.2)"
            found |= {name: name for name in ("equal_error_rate", "log_loss")}
        return found


_GAPS = [2**0.5 * NormalDist().inv_cdf(auc) for auc in (0.7, 0.9, 0.98)]
_SIZES = [(8, 92), (15, 15), (20, 380), (50, 50), (100, 1900), (500, 100)]
CASES = [ScoreCase(2, *sizes, gap) for sizes, gap in itertools.product(_SIZES, _GAPS)]
CASES += [ScoreCase(2, *sizes, _GAPS[1], "groups") for sizes in ((60, 240), (200, 800))]
CASES += [
    ScoreCase(2, *sizes, gap, noise=noise)
    for sizes, gap in (((12, 200), _GAPS[2]), ((50, 50), _GAPS[1]))
    for noise in ("skewed", "heavy-tailed", "tied")
]
MIDDLING = [ScoreCase(2, 500, 500, _GAPS[0]), ScoreCase(3, 500, 0, _GAPS[0])]
MIDDLING += [MIDDLING[-1]._replace(keeps=True)]
CASES += MIDDLING
CASES += [
    ScoreCase(classes, each, 0, _GAPS[1], *way)
    for classes, each in ((3, 100), (10, 8), (10, 30))
    for way in (("samples", False), ("samples", True), ("groups", False))
]


def simulate(
    case: ScoreCase, runs: int, draws: int, compares: bool = False
) -> list[dict[str, Any]]:
    rng, metrics, many = np.random.default_rng(0), case.metrics(), case.classes > 2
    targets, [scores, _] = case.models(min(_POPULATION // case.classes, 2000 * runs), rng)
    score_type: Any = "raw" if many else None  # each class has a score of its own
    population = cmcore.ThresholdSweep(
        "auto", case.classes if many else None, score_type=score_type
    )
    population.update(scores, targets)
    truths = population.report(metrics).to_dict()
    seen, key = np.zeros((len(metrics), runs, 4)), "{}/macro" if many else "{}"
    for run in range(runs):
        targets, models = case.models(case.size, rng)
        given: dict[str, Any] = (
            {"group": np.arange(case.size) // _GROUP_SIZE} if case.over == "groups" else {}
        )
        given |= {"targets": targets, "labels": range(case.classes), "score_type": score_type}
        ask: dict[str, Any] = {"over": case.over, "seed": run, "draws": draws}
        a = cmcore.ThresholdSweep.from_data(scores=models[0], keep_samples=case.keeps, **given)
        pair = [
            cmcore.ThresholdSweep.from_data(scores=x, keep_samples=True, **given)
            for x in models
            if compares
        ]
        found = a.report(metrics).to_dict()
        for number, (name, metric) in enumerate(metrics.items()):
            ends = ends_of(a.interval, metric, **ask, average="macro" if many else None)
            p = (
                cmcore.compare(pair[0], pair[1], {"m": metric}, **ask).to_dict()["p/m"]
                if pair
                else 1
            )
            seen[number, run] = *ends, found[key.format(name)], p < 0.05
    return [
        {
            "metric": f"macro {name}" if many else name,
            **case._asdict(),
            **judged(own[:, :3], truths[key.format(name)]),
            "alarms": own[:, 3].mean(),
            "is_middling": case in MIDDLING,
        }
        for name, own in zip(metrics, seen, strict=True)
    ]


def score_coverage(shrink: int) -> list[dict[str, Any]]:
    if shrink > 1:
        return simulate(CASES[0], 3, 50, True)
    # Comparisons are slow, and keep samples in any case, so only some cases have them.
    return [
        row
        for case in CASES
        for row in simulate(
            case, 200, 200, case.gap != _GAPS[0] and (case.keeps or case.classes == 2)
        )
    ]
