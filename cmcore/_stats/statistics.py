"""How a kind's figures get their intervals and tests. A kind overrides what differs for it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from cmcore._core.arrays import Array, HostArray
from cmcore._core.combining import with_classes_lined_up
from cmcore._core.tally import Tally
from cmcore._stats.comparison import (
    Change,
    Paired,
    Triples,
    change_by_bootstrap,
    paired_samples,
    with_mcnemar,
)
from cmcore._stats.intervals import (
    Interval,
    Request,
    over_groups,
    over_samples,
)
from cmcore._stats.resampling import Drawn, group_units, resampled
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._outcomes import Outcomes


class Statistics:
    """`outcomes` are always those of the tally that the metric takes, pooled or by group."""

    owners: str | None = None  # what its samples lie in, if they are never independent

    def estimate(self, tally: Tally, outcomes: Outcomes, metric: MetricCall) -> HostArray:
        return np.asarray(metric.of(outcomes), np.float64)

    def interval(
        self,
        tally: Tally,
        outcomes: Outcomes,
        metric: MetricCall,
        estimate: Array,
        request: Request,
    ) -> Interval:
        if request.over == "groups":
            return over_groups(tally, outcomes, metric, estimate, request)
        return over_samples(outcomes, metric, estimate, request)

    # Two models

    def lined_up(self, tallies: list[Tally]) -> list[Tally]:
        """For counts of different samples, each of which may lack some classes."""
        return with_classes_lined_up(tallies)

    def paired(self, a: Tally, b: Tally, request: Request) -> Paired:
        """By their kept samples, or else by their groups."""
        return Paired((a, b), paired_samples(a, b) if request.over == "samples" else None)

    def has_own_method(self, metric: MetricCall, outcomes: Outcomes, request: Request) -> bool:
        """Whether one model's interval is better than what a comparison's draws would give."""
        definition = metric.definition
        if definition is None or metric.average in ("macro", "weighted"):
            return False
        if not outcomes.exclusive:
            return metric.average != "micro"
        has_formula = definition.proportion or request.method is not None
        return definition.by_class or (request.over == "samples" and has_formula)

    def drawn(
        self,
        pair: Paired,
        outcomes: Sequence[Outcomes],
        calls: Sequence[Sequence[MetricCall]],
        request: Request,
    ) -> list[list[Drawn]]:
        """For each metric and model, from the same draws. `calls` are in that order too."""
        metrics = [first for first, _ in calls]
        if pair.pairing is None:
            units = group_units(pair.tallies, metrics)
        else:
            units = pair.pairing.units(outcomes[0], metrics)
        return resampled(
            units, metrics, request.draws, request.tail, np.random.default_rng(request.seed)
        )

    def change(
        self,
        pair: Paired,
        outcomes: Sequence[Outcomes],
        metric: MetricCall,
        estimates: list[Array],
        drawn: list[Drawn],
        request: Request,
    ) -> Change:
        """The test of the second model's figure less the first's."""
        change = change_by_bootstrap(drawn, estimates, metric, request)
        if (
            isinstance(pair.pairing, Triples)
            and metric.definition
            and metric.definition.counts_hits
        ):
            change = with_mcnemar(change, estimates[1] - estimates[0], pair.pairing)
        return change
