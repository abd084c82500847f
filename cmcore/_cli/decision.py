"""The threshold that --pick, --cost or --threshold asks of a sweep, and the report there."""

from __future__ import annotations

import functools
import math
from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cmcore import metrics
from cmcore._accumulators.sweep import ThresholdSweep
from cmcore._cli.conditions import Condition, condition
from cmcore._display.reports.by_class import DEFAULT_METRICS
from cmcore._display.reports.decision import with_decision
from cmcore._display.reports.report import Report
from cmcore._model.errors import warn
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
    for words, is_so in (
        ("none can be chosen", np.isnan(found)),
        ("flagging nothing is chosen", found == math.inf),
        ("flagging everything is chosen", found == -math.inf),
    ):
        if is_so.any():
            names = [sweep.labels[x] for x in np.flatnonzero(is_so)[:6]]
            warn(f"of the thresholds{f' of {names}' * (found.size > 1)}, {words} {choice.words}")
    return list(np.where(np.isnan(found), math.inf, found).tolist())


def decided(
    sweep: ThresholdSweep,
    choice: Choice | None,
    names: list[str],
    arguments: Namespace,
    by_group: bool,
) -> tuple[Report, Any]:
    """The report, and the matrix at the threshold if there is one."""
    is_binary = sweep._spec.asks is None
    wishes: dict[str, Any] = {"intervals": arguments.intervals, "by_group": by_group}
    own: list[Any] = [x for x in names if x != "support" and resolve(x).is_of_scores]
    others: list[Any] = [x for x in names if x not in own and x != "support"]
    own = list(dict.fromkeys([*AREAS, *own]))
    if choice is not None and choice.rate is not None and choice.rate.key != "precision":
        other = metrics.specificity if choice.rate.key == "recall" else metrics.recall
        held = {f"at_{choice.rate.key}": choice.rate.bound}
        own += [functools.partial(other, **held)] * (arguments.intervals and not by_group)
    scores = sweep.report(own, average=None if is_binary else arguments.average, **wishes)
    if sweep._spec.arguments["exact_for"] is None:
        note = f"Scores were counted at {sweep.thresholds.size:,} thresholds, not at each of them."
        scores = replace(scores, _notes=[note, *scores._notes])
    if choice is None and arguments.threshold is None:
        if others or arguments.html:
            what = "--html" if arguments.html else others[0]
            raise ValueError(f"{what} needs a threshold; give --pick, --cost or --threshold")
        hint = "For the matrix at a threshold, give --pick, --cost or --threshold."
        return replace(scores, _notes=[*scores._notes, hint]), None
    if (
        choice is not None
        and is_binary
        and math.isnan(scores.to_dict()["roc_auc/pooled" if by_group else "roc_auc"])
    ):
        raise ValueError("a threshold can be chosen only among both positive and negative samples")
    thresholds = [arguments.threshold] if choice is None else _chosen(sweep, choice)
    matrix = sweep.at(thresholds)
    shown: list[Any] = others or list(DEFAULT_METRICS)
    shown += [choice.metric] if choice is not None and arguments.cost else []
    average = arguments.average or ("binary" if is_binary and by_group else None)
    table = matrix.report(shown, average=average, **wishes)
    return with_decision(scores, thresholds, table, choice and choice.words), matrix
