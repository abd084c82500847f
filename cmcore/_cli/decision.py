"""The threshold that --pick, --cost or --threshold asks of a sweep, and the report there."""

from __future__ import annotations

import functools
import math
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cmcore import metrics
from cmcore._cli.gate import Condition, condition
from cmcore._cli.inputs import counted
from cmcore._core.kind import COUNTS
from cmcore._core.options import Resampled
from cmcore._display.report import Column, Report, Row
from cmcore._files.paths import find_files
from cmcore._kinds.sweep.accumulator import ThresholdSweep
from cmcore._kinds.sweep.resolution import all_scores
from cmcore.metrics._calls import resolve
from cmcore.metrics._of_scores import AREAS

# The rates that can be held, as `threshold_at` names them.
_AT_LEAST = {"recall": "recall", "sensitivity": "recall", "specificity": "specificity"}
_AT_LEAST |= {"precision": "precision", "ppv": "precision"}
_AT_MOST = {"fnr": "recall", "fpr": "specificity", "fdr": "precision"}

_THRESHOLD = Column("threshold", "Threshold")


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
    if getattr(arguments, "pick_on", None) and arguments.pick is arguments.cost is None:
        raise ValueError("--pick-on needs a rule, from --pick or --cost")
    if arguments.cost is not None:
        costs = _costs(arguments.cost)
        metric = functools.partial(metrics.expected_cost, costs=costs)
        return Choice(f"for the least cost at {', '.join(arguments.cost)}", metric)
    if arguments.pick is None:
        return None
    if not set("<>=") & set(arguments.pick):
        found = resolve(arguments.pick)
        if found.is_of_scores or arguments.pick in ("expected_cost", "fbeta"):
            raise ValueError(f"--pick cannot take {found.name}; try f1 or mcc, or --cost fp=1 fn=5")
        return Choice(f"for the best {found.name}", arguments.pick)
    asked = condition(arguments.pick, "--pick")
    names = {">": _AT_LEAST, "<": _AT_MOST}.get(asked.sign[0], {})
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
    with sweep._holder.reading() as tally:
        if not all_scores(tally).any(axis=0).all():
            raise ValueError(
                "a threshold can be chosen only among both positive and negative samples"
            )
    rate = choice.rate
    if rate is None:
        found = np.ravel(sweep.best_threshold(choice.metric))
    else:
        found = np.ravel(sweep.threshold_at(**{rate.key: rate.bound}))
    if rate is not None and rate.key != "precision":  # flagging all or none holds the others
        found[np.isnan(found)] = -math.inf if rate.key == "recall" else math.inf
    if np.isnan(found).all():
        best = "" if rate is None else f"; the highest precision is {sweep.precision().max():.3f}"
        raise ValueError(f"no threshold can be chosen {choice.words}{best}")
    return list(np.where(np.isnan(found), math.inf, found).tolist())


def cross_fitted(sweep: ThresholdSweep, choice: Choice, over: Resampled) -> Any:
    _chosen(sweep, choice)  # which says why, if none can be chosen
    rates: Any = {choice.rate.key: choice.rate.bound} if choice.rate else {}
    return sweep.cross_fitted(choice.metric, **rates, over=over)


def at_chosen(sweep: ThresholdSweep, choice: Choice, arguments: Namespace) -> tuple[Any, Choice]:
    """Counts that the choice does not flatter, and the choice with words that say how."""
    if arguments.pick_on is None:
        words = (
            f"Chosen on these samples, {choice.words}. The figures are cross-fitted: each of 10 "
            "folds is decided at the threshold that the others give."
        )
        return cross_fitted(sweep, choice, arguments.over), choice._replace(words=words)
    other = counted(find_files(arguments.pick_on), arguments)
    if not isinstance(other, ThresholdSweep) or other.labels != sweep.labels:
        raise ValueError(f"--pick-on needs scores of the same classes, {sweep.labels[:6]}")
    if other._spec.has_logits != sweep._spec.has_logits:
        raise ValueError("--pick-on needs scores of the same --score-type")
    words = f"Chosen on {Path(arguments.pick_on).name}, {choice.words}."
    thresholds = sweep._noted(np.array(_chosen(other, choice)))
    return sweep.at(thresholds), choice._replace(words=words)


def decided(
    sweep: ThresholdSweep, matrix: Any, choice: Choice | None, given: Any, **options: Any
) -> Report:
    """The areas, and unless `matrix` is the sweep itself, the report at its threshold."""
    is_binary, average = sweep._spec.table_for_each is None, options.pop("average")
    listed = [x for x in given or () if x != "support"]
    others = [x for x in listed if x in COUNTS or not resolve(x).is_of_scores]
    usual = [*AREAS, "calibration_error"] if sweep._spec.top_label and not given else AREAS
    if sweep._spec.arguments["score_type"] == "raw":
        usual = AREAS
    asked = [x for x in listed if x not in others]
    own: list[Any] = [*(x for x in usual if x not in [resolve(y).name for y in asked]), *asked]
    rate = choice and choice.rate
    if rate and rate.key != "precision" and options.get("intervals") and not options["by_group"]:
        other = metrics.specificity if rate.key == "recall" else metrics.recall
        held: dict[str, Any] = {f"at_{rate.key}": rate.bound}
        own.append(functools.partial(other, **held))
    scores = sweep.report(own, average=None if is_binary else average, **options)
    if not sweep._spec.arguments["thresholds_are_scores"]:
        note = f"Scores were counted at {sweep.thresholds.size:,} thresholds, not at each of them."
        scores = replace(scores, _notes=[note, *scores._notes])
    if matrix is sweep:
        cure = "give --pick, --cost or --threshold"
        if others:
            raise ValueError(f"{others[0]} needs a threshold; {cure}")
        return replace(scores, _notes=[*scores._notes, f"For the matrix at a threshold, {cure}."])
    shown: list[Any] = others or list(matrix._kind.reported)
    shown += [choice.metric] if choice is not None and callable(choice.metric) else []
    # A matrix holds infinity as the largest float.
    thresholds = [
        math.copysign(math.inf, x) if abs(x) == sys.float_info.max else x
        for x in matrix._spec.thresholds
    ]
    table = matrix.report(shown, average=average, **options)
    for threshold, words in ((math.inf, "nothing"), (-math.inf, "everything")):
        if choice is not None and threshold in thresholds:
            names = [
                label for label, x in zip(sweep.labels, thresholds, strict=False) if x == threshold
            ]
            note = f"The choice is to flag {words}{'' if is_binary else f' for {names[:6]}'}."
            table = replace(table, _notes=[*table._notes, note])
    return with_decision(
        scores, thresholds if choice else thresholds[:1], table, choice and choice.words
    )


def with_decision(
    scores: Report, thresholds: list[float], matrix: Report, choice: str | None
) -> Report:
    """Both have the same rows, unless `scores` has none. `choice` says how it was chosen."""
    overall, columns = dict(scores._overall), list(scores._columns)
    rows, footer = list(scores._rows), list(scores._averages)
    if len(thresholds) == 1:
        overall[_THRESHOLD] = (thresholds[0],)
    elif scores._row_title != "Group":
        columns.append(_THRESHOLD)
        rows = [
            row._replace(figures=[*row.figures, (x,)])
            for row, x in zip(rows, thresholds, strict=True)
        ]
        footer = [row._replace(figures=[*row.figures, ()]) for row in footer]
    if rows and scores._row_title == "Group" and len(thresholds) == 1:
        overall |= dict(zip(scores._columns, footer[0].figures, strict=True))

    def beside(first: list[Row], second: list[Row]) -> list[Row]:
        pairs = zip(first, second, strict=True)
        return [a._replace(figures=[*a.figures, *b.figures]) for a, b in pairs] if rows else second

    notes = [x for x in scores._notes if not any(y.startswith(x[:-1]) for y in matrix._notes)]
    notes += matrix._notes
    if choice is not None:
        notes.append(choice)
    return replace(
        matrix,
        _row_title=scores._row_title if rows else matrix._row_title,
        _columns=[*columns, *matrix._columns],
        _rows=beside(rows, list(matrix._rows)),
        _averages=beside(footer, list(matrix._averages)),
        _overall=overall | matrix._overall,
        _notes=notes,
    )
