"""What a sweep supplies as a kind of count.

Row r of its tables holds the scores that reach exactly r thresholds, and the columns are the truth.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from cmcore._core.arguments import parse_ignore, parse_positive, parse_thresholds
from cmcore._core.cells import Cells, SparseCells
from cmcore._core.classes import BINARY, Classes, classes_in
from cmcore._core.combining import (
    group_places,
    places_among,
    united_classes,
    united_ignore_index,
    unmergeable,
    with_absent,
)
from cmcore._core.errors import Hint, InputError
from cmcore._core.kind import COUNTS, KEEPING, READING, Kind, Options
from cmcore._core.options import check_choice
from cmcore._core.rearranging import moved
from cmcore._core.spec import Spec, make_spec
from cmcore._core.tally import Tally, pooled_unless, tables_of
from cmcore._core.thresholds import are_auto, score_fields
from cmcore._engine.class_scores import TOP_IGNORED
from cmcore._kinds.sweep.resolution import (
    as_exact,
    check_has_room,
    check_ranking,
    check_scores_are_known,
    entries_of,
    is_exact,
    note_on_thresholds,
    scores_of_rows,
)
from cmcore._kinds.sweep.statistics import SweepStatistics
from cmcore.metrics._calls import MetricCall
from cmcore.metrics._of_scores import AREAS, ScoreDefinition
from cmcore.metrics._outcomes import Outcomes, outcomes_for, sums_to_end, without

OF_BATCHES = ("num_classes", "labels", "ignore_index", "class_axis", "one_hot")
WRONG_OR_RIGHT = Classes(2, names=("wrong", "right"))
_FORMER_GRIDS = (200, 7935)  # how many thresholds the default and "auto" had up to version 3


class SweepKind(Kind):
    name = "sweep"
    defaults = KEEPING | READING | {"thresholds": "auto", "multilabel": False, "rows": "pred"}
    defaults |= {"top_label": False}
    defaults |= dict.fromkeys(("num_classes", "labels", "score_type", "one_hot", "positive"))
    # Whether the thresholds came from the data, and so are on its scale; and see `is_exact`.
    defaults |= {"thresholds_are_scores": False, "exact_entries": None, "exact_for": None}
    lapsing_options = ("exact_entries", "exact_for")
    inner_options = (*Kind.inner_options, "thresholds_are_scores", *lapsing_options)
    statistics = SweepStatistics()
    origin = "scores"
    reported = compared = logged = AREAS
    ranked_by = "roc_auc"

    def fields(self, options: Options) -> Options:
        check_choice("top_label", options["top_label"], (False, True))
        own = _of_top_label(options) if options["top_label"] else {}
        named, asks = (WRONG_OR_RIGHT, None) if own else _classes(options)
        are_exclusive = asks == "classes" or options["top_label"]
        score_type = options["score_type"] or ("probability" if are_exclusive else "raw")
        thresholds = options["thresholds"] = parse_thresholds(
            options["thresholds"], score_type != "raw"
        )
        are_scores = options["thresholds_are_scores"]
        if (
            score_type == "logit"
            and not are_scores
            and not 0 <= thresholds[0] <= thresholds[-1] <= 1
        ):
            raise ValueError('with score_type="logit", thresholds are probabilities from 0 to 1')
        options |= {x: float(options[x]) for x in self.lapsing_options if options[x] is not None}
        classes = BINARY if asks == "labels" else named
        scores = score_fields(thresholds, options, are_exclusive)
        return {
            "classes": classes,
            "reported": named,
            "table_for_each": asks,
            "is_sweep": True,
            **scores,
            **own,
        }

    def upgraded(self, stored: Options) -> Options:
        return {"thresholds_are_scores": stored.get("exact_for") is not None, **stored}

    def taken_on_loading(self, spec: Spec, stored: Spec) -> list[str]:
        had_former_default = (
            are_auto(spec.thresholds) and len(stored.thresholds or ()) in _FORMER_GRIDS
        )
        return ["thresholds", "thresholds_are_scores"] if had_former_default else []

    def settings(self, spec: Spec) -> list[str]:
        if spec.top_label:
            return ["each sample's highest score is taken against whether its class is right"]
        return ["each class is taken against the rest"] if spec.table_for_each == "classes" else []

    def agreed(self, spec: Spec) -> dict[str, object]:
        return {
            "labels": spec.is_multilabel,
            "top_label": spec.top_label,
            "classes taken against the rest": spec.table_for_each == "classes",
            "score_type": "logit" if spec.has_logits else "not logit",
            "thresholds": spec.arguments["thresholds"],
        }

    def united(self, parts: Sequence[Tally]) -> Options:
        specs = [part.spec for part in parts]
        changes = {} if specs[0].table_for_each is None else united_classes(specs)
        if specs[0].table_for_each is None and len({spec.classes for spec in specs}) > 1:
            raise unmergeable("their scores are about different classes")
        if specs[0].table_for_each == "classes":
            changes["ignore_index"] = united_ignore_index(specs, changes["labels"])
        if specs[0].is_multilabel:
            changes["is_found"] = all(spec.reported.is_found for spec in specs)
        if all(map(is_exact, parts)):  # which know every score, so take each other's thresholds
            thresholds = np.unique(np.concatenate([spec.score_thresholds or () for spec in specs]))
            return changes | {"thresholds": thresholds, "thresholds_are_scores": True}
        if len({spec.score_thresholds for spec in specs}) > 1:
            raise unmergeable("they have different thresholds")
        return changes

    def moved_under(self, tally: Tally, spec: Spec) -> Tally:
        old = tally.spec
        places = places_among(old.reported, spec.reported) if old.table_for_each else None
        rows = np.r_[
            0, np.searchsorted(spec.score_thresholds or (), old.score_thresholds or ()) + 1
        ]
        new = moved(
            tally, spec, group_places(old, spec), places, lambda _, row, true: (rows[row], true)
        )
        if places is not None and (old.table_for_each == "classes" or old.reported.is_found):
            new = with_absent(new, places)
        return self.derived(new, [tally])

    def derived(self, tally: Tally, sources: Sequence[Tally]) -> Tally:
        are_exact = [is_exact(x) for x in sources if is_exact(x) or entries_of(x)]
        return as_exact(tally, bool(are_exact) and all(are_exact))

    def outcomes(
        self, spec: Spec, cells: Cells, by_group: bool = False, needed: Sequence[str] = COUNTS
    ) -> Outcomes:
        """With an axis over the thresholds before that of the classes."""
        check_has_room(spec, cells, by_group)
        ops, tables = cells.ops, tables_of(spec, cells, by_group)
        negatives, positives = tables[..., 0], tables[..., 1]
        tp, fp = (sums_to_end(ops, x)[..., 1:] for x in (positives, negatives))
        fn, tn = (ops.running_sums(x)[..., :-1] for x in (positives, negatives))
        if spec.table_for_each is not None:
            tp, fp, fn, tn = (ops.xp.matrix_transpose(x) for x in (tp, fp, fn, tn))
            return outcomes_for(spec, (tp, fp, fn, tn))
        tp, fp, fn, tn = (x[..., 0, :] for x in (tp, fp, fn, tn))
        both = Outcomes(tp, fp, fn, tn, rows=spec.rows).each_against_rest()
        return outcomes_for(spec, (both.tp, both.fp, both.fn, both.tn), both.matrix)

    def summary(self, spec: Spec, cells: Cells, by_group: bool = False) -> Outcomes:
        """Their `matrix` is each class's histogram, and `tp` and `tn` are its totals."""
        ops, tables = cells.ops, pooled_unless(by_group, spec, cells)
        if isinstance(tables, SparseCells) and tables.shape[0] > 1:
            shape = (-1, spec.tables) if by_group else (spec.tables,)
            negatives, positives = (x.reshape(shape) for x in tables.column_totals().T)
        else:
            tables = tables_of(spec, tables, by_group)
            negatives, positives = (ops.sum(tables[..., column]) for column in (0, 1))
        none = ops.xp.zeros_like(positives)
        if spec.table_for_each is None:
            classes, included = Classes(1, names=(str(spec.classes.label(1)),)), None
        else:
            classes, included = spec.reported, without(spec.tables, spec.unaveraged, positives)
        counts, is_exclusive = (positives, none, none, negatives), not spec.is_multilabel
        return Outcomes(*counts, included, tables, classes, is_exclusive, origin="scores")

    def adapted(self, spec: Spec, metric: MetricCall) -> MetricCall:
        """Of binary scores, a metric by class is the positive class's."""
        is_loss = isinstance(metric.definition, ScoreDefinition) and metric.definition.is_loss
        if spec.top_label and is_loss:
            raise InputError(
                f"{metric.name} takes every class's probability, and only the highest was counted",
                Hint("; count without {}", "top_label=True"),
            )
        if metric.definition and "exclusive" in metric.definition.options:  # a loss of samples
            metric = metric.given(exclusive=spec.table_for_each == "classes")
            metric = metric.given(average=metric.options.get("average", "micro"))
        if spec.table_for_each is not None or not (
            metric.definition and metric.definition.by_class
        ):
            return metric
        if metric.is_of_scores:
            check_choice("average", metric.average, (None, "micro", "macro", "weighted", "binary"))
            return metric.given(average="micro", exclude=())  # of its only class
        return metric.given(average=metric.average or "binary")

    def prepared(self, tally: Tally, metric: MetricCall) -> MetricCall:
        if not isinstance(metric.definition, ScoreDefinition):
            return metric
        if metric.definition.needs_tally:
            must_add_up = metric.options.get("exclusive", False)
            metric = metric.given(scores=scores_of_rows(tally, must_add_up))
            check_scores_are_known(tally, metric)
        else:
            check_ranking(tally)
        return metric

    def usual_average(self, spec: Spec) -> Literal["micro", "macro", "binary"]:
        return "macro" if spec.is_multilabel else super().usual_average(spec)

    def notes(self, tally: Tally) -> list[str]:
        return note_on_thresholds(tally)


def _of_top_label(options: Options) -> Options:
    """The options describe the classes that batches have, and these fields what is counted."""
    if options["multilabel"] or options["positive"] is not None:
        raise ValueError(
            "top_label takes a score for each class; leave out multilabel and positive"
        )
    if options["num_classes"] is None and options["labels"] is None:
        raise ValueError("top_label needs num_classes or labels")
    options |= {"num_classes": classes_in(options).size, "is_found": False}
    each = {name: options[name] for name in (*OF_BATCHES, "score_type", "groups", "weighted")}
    of_batches = make_spec(SWEEP, **each, thresholds=[0.5], store="sparse")
    options |= {name: of_batches.arguments[name] for name in OF_BATCHES}
    ignore = parse_ignore(TOP_IGNORED, WRONG_OR_RIGHT)
    return {"ignore": ignore, "one_hot": False, "of_batches": of_batches}


def _classes(options: Options) -> tuple[Classes, Literal["labels", "classes"] | None]:
    """The classes or labels, with a positive one last; and what has a table of its own."""
    is_multilabel, has_count = options["multilabel"], options["num_classes"] is not None
    check_choice("multilabel", is_multilabel, (False, True))
    if not (is_multilabel or has_count) and options["labels"] is None:
        options["num_classes"] = 2
    named = classes_in(options)
    if named.size < 2 and not is_multilabel:
        raise ValueError("a sweep needs 2 classes or more; for binary scores omit num_classes")
    if is_multilabel and options["one_hot"]:
        raise ValueError("multilabel targets hold 0 or 1 for each label already; leave one_hot out")
    if is_multilabel or named.size > 2 or (has_count and options["positive"] is None):
        asks: Any = "labels" if is_multilabel else "classes"
        if options["positive"] is not None:
            raise ValueError(f"these scores are about each of the {asks}; leave positive out")
        return named, asks
    positive = parse_positive(options["positive"], named)
    options["num_classes"] = None
    options["positive"] = None if positive is None else named.value(positive)
    if positive == 0:
        values = named.value(1), named.value(0)
        named = Classes(2, None if values == (0, 1) else values, named.names and named.names[::-1])
    return named, None


SWEEP = SweepKind()
