"""The threshold that --pick, --cost or --threshold asks of a sweep, and the report there."""

from __future__ import annotations

import functools
import math
import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cmcore import metrics
from cmcore._accumulators.sweep import ThresholdSweep
from cmcore._cli.conditions import Condition, condition
from cmcore._display.reports.by_class import DEFAULT_METRICS
from cmcore._display.reports.decision import with_decision
from cmcore._display.reports.extra_columns import COUNTS
from cmcore._display.reports.report import Report
from cmcore.metrics._of_scores import AREAS
from cmcore.metrics._resolve import resolve

# The rates that can be held, as `threshold_at` names them.
_AT_LEAST = {"recall": "recall", "sensitivity": "recall", "specificity": "specificity"}
_AT_LEAST |= {"precision": "precision", "ppv": "precision"}
_AT_MOST = {"fnr": "recall", "fpr": "specificity", "fdr": "precision"}


class Choice(NamedTuple):
    """A metric to make best, or a rate to hold."""

    words: str
    metric: Any = None
    rate: Condition | None = None


def choice_of(arguments: Namespace) -> Choice | None:
    """So that a wrong flag is told before a long read."""
    given = [f"--{x}" for x in ("pick", "cost", "threshold") if getattr(arguments, x) is not None]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} each set the threshold; give one of them")
    if arguments.cost is not None:
        costs = _costs(arguments.cost)
        metric = functools.partial(metrics.expected_cost, costs=costs)
        return Choice(f"for the least cost at {', '.join(arguments.cost)}", metric)
    if arguments.pick is None:
        return None
    if not set("<>=") & set(arguments.pick):
        found = resolve(arguments.pick)
        if found.is_of_scores or found.name in ("expected_cost", "fbeta"):
            raise ValueError(f"--pick cannot take {found.name}; try f1 or mcc, or --cost fp=1 fn=5")
        return Choice(f"for the best {found.name}", arguments.pick)
    asked = condition(arguments.pick, "--pick")
    names = _AT_LEAST if asked.sign[0] == ">" else _AT_MOST if asked.sign[0] == "<" else {}
    if asked.key not in names or not 0 <= asked.bound <= 1:
        raise ValueError(
            f"--pick can hold {', '.join(_AT_LEAST)} at or above a share from 0 to 1, or "
            f"{', '.join(_AT_MOST)} at or below one, and not {asked}"
        )
    least = asked.bound if names is _AT_LEAST else round(1 - asked.bound, 15)
    least = least if asked.sign.endswith("=") else min(math.nextafter(least, 2), 1)
    return Choice(f"so that {asked}", rate=Condition(names[asked.key], ">=", least))


def _costs(words: list[str]) -> dict[str, float]:
    costs: dict[str, float] = {}
    for word in words:
        name, _, text = word.lower().partition("=")
        try:
            cost = float(text)
        except ValueError:
            cost = math.nan
        if name not in ("fp", "fn", "tp", "tn") or name in costs or not math.isfinite(cost):
            raise ValueError(f"--cost names each outcome once, as in fp=1 fn=5, not {word!r}")
        costs[name] = cost
    if not costs.keys() >= {"fp", "fn"}:
        raise ValueError("--cost needs both fp and fn, as in fp=1 fn=5")
    return costs


def _chosen(sweep: ThresholdSweep, choice: Choice) -> list[float]:
    rate = choice.rate
    found = np.ravel(
        sweep.best_threshold(choice.metric)
        if rate is None
        else sweep.threshold_at(**{rate.key: rate.bound})
    )
    if rate is not None and rate.key != "precision":  # flagging all or none holds the others
        found[np.isnan(found)] = -math.inf if rate.key == "recall" else math.inf
    if np.isnan(found).all():
        best = "" if rate is None else f"; the highest precision is {sweep.precision().max():.3f}"
        raise ValueError(f"no threshold can be chosen {choice.words}{best}")
    return list(np.where(np.isnan(found), math.inf, found).tolist())


def threshold_of(
    sweep: ThresholdSweep, choice: Choice | None, given: float | None
) -> list[float] | None:
    if choice is None:
        return None if given is None else [given]
    with sweep._holder.reading() as tally:
        has_both = np.einsum("trc->c", tally.cells.pooled().dense()).all()
    if not has_both:
        raise ValueError("a threshold can be chosen only among both positive and negative samples")
    return _chosen(sweep, choice)


def decided(
    sweep: ThresholdSweep, matrix: Any, choice: Choice | None, given: Any, **wishes: Any
) -> Report:
    """The areas, and unless `matrix` is the sweep itself, the report at its threshold."""
    is_binary, average = sweep._spec.asks is None, wishes.pop("average")
    listed = [] if given is DEFAULT_METRICS else [x for x in given if x != "support"]
    others = [x for x in listed if x in COUNTS or not resolve(x).is_of_scores]
    named = {resolve(x).name: x for x in listed if x not in others}
    own: list[Any] = [
        *AREAS,
        *(x for name, x in named.items() if name not in AREAS),
    ]
    rate = choice and choice.rate
    if rate and rate.key != "precision" and wishes.get("intervals") and not wishes["by_group"]:
        other = metrics.specificity if rate.key == "recall" else metrics.recall
        held: dict[str, Any] = {f"at_{rate.key}": rate.bound}
        own.append(functools.partial(other, **held))
    scores = sweep.report(own, average=None if is_binary else average, **wishes)
    if sweep._spec.arguments["exact_for"] is None:
        note = f"Scores were counted at {sweep.thresholds.size:,} thresholds, not at each of them."
        scores = replace(scores, _notes=[note, *scores._notes])
    if matrix is sweep:
        cure = "give --pick, --cost or --threshold"
        if others:
            raise ValueError(f"{others[0]} needs a threshold; {cure}")
        return replace(scores, _notes=[*scores._notes, f"For the matrix at a threshold, {cure}."])
    shown: list[Any] = others or list(DEFAULT_METRICS)
    shown += [choice.metric] if choice is not None and callable(choice.metric) else []
    # A matrix holds infinity as the largest float.
    cuts = [
        math.copysign(math.inf, x) if abs(x) == sys.float_info.max else x for x in matrix._spec.cuts
    ]
    table = matrix.report(shown, average=average, **wishes)
    for cut, words in ((math.inf, "nothing"), (-math.inf, "everything")):
        if choice is not None and cut in cuts:
            names = [label for label, x in zip(sweep.labels, cuts, strict=False) if x == cut]
            note = f"The choice is to flag {words}{'' if is_binary else f' for {names[:6]}'}."
            table = replace(table, _notes=[*table._notes, note])
    return with_decision(scores, cuts if choice else cuts[:1], table, choice and choice.words)
