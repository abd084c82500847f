"""A sweep of scores that are all at hand, and which classes they are about."""

from __future__ import annotations

from typing import Any

import numpy as np

from cmcore._core import limits
from cmcore._core.arguments import Thresholds
from cmcore._core.classes import Classes
from cmcore._core.errors import Hint, InputError
from cmcore._core.kind import Options
from cmcore._core.positive import class_named_by
from cmcore._core.spec import changed
from cmcore._data.columns import Frame
from cmcore._data.discovery import holds_scores
from cmcore._data.from_data import (
    DataAtHand,
    PlaceOfRow,
    classes_so_far,
    tags_of,
    with_positive,
)
from cmcore._data.misuse import check_entries_are_samples
from cmcore._data.unpack import as_array
from cmcore._engine.class_scores import TOP_IGNORED, with_swept_scores
from cmcore._engine.holder import Holder
from cmcore._engine.host_values import Coded
from cmcore._engine.shapes import Batch
from cmcore._kinds.sweep.exact import counted_by_sorting, distinct_scores
from cmcore._kinds.sweep.kind import OF_BATCHES, SWEEP, WRONG_OR_RIGHT
from cmcore._kinds.sweep.resolution import as_exact, entries_of

_ROUNDING = 0.005  # of a probability that was written with two decimals
_ROWS_LOOKED_AT = 1000


def sweep_from_data(
    batch: Batch,
    options: Options,
    ids: Any = None,
    counts: Any = None,
    place_of: PlaceOfRow | None = None,
    thresholds: Thresholds | None = None,
) -> Holder:
    """Without `thresholds`, it is exact."""
    if options.get("top_label") and thresholds is None:
        return _of_top_label(batch, options, ids, counts)
    options = options | {"top_label": False}
    tags = tags_of(batch, options, "num_classes") if options.get("multilabel") else None
    data = DataAtHand(SWEEP, batch, options, ids, counts, place_of, tags)
    is_unsaid = options.get("one_hot") is None and options.get("multilabel") is None
    if is_unsaid and not data.has_classes:
        check_entries_are_samples(data.batch, True, "give multilabel=True")
    data.find_groups()
    if tags is None:
        _settle_classes(data)
    else:
        data.options["num_classes"] = tags.size
    spec, plain = data.plain()
    if thresholds is not None:
        return data.counted(changed(spec, thresholds=thresholds), plain)
    if counts is None and (tally := counted_by_sorting(spec, plain)) is not None:
        is_small = tally.sparse is None or tally.spec.cells <= limits.LARGE_MATRIX
        store = options.get("store", "dense" if is_small else "sparse")
        holder = data.holding(as_exact(tally.under(changed(tally.spec, store=store))))
        holder.is_placed = True
        return holder
    ascending = distinct_scores(with_swept_scores(spec, plain, lambda: None)[0].preds)
    holder = data.counted(changed(spec, thresholds=ascending, thresholds_are_scores=True), plain)
    with holder.reading(checked=False) as tally:
        entries = entries_of(tally)
    return holder.copy(exact_entries=entries)


def _of_top_label(batch: Batch, options: Options, ids: Any, counts: Any) -> Holder:
    """It is an exact sweep of binary scores, which then takes the options for later batches."""
    data = DataAtHand(SWEEP, batch, options | {"top_label": False}, ids, counts)
    if not holds_scores(data.batch, data.options) or options.get("positive") is not None:
        raise InputError(
            Hint("{}", "top_label=True"), " takes a score for each class, and no positive class"
        )
    data.find_groups()
    _settle_classes(data)
    each, plain = data.plain()
    swept = with_swept_scores(changed(each, top_label=True), plain, lambda: None)[0]
    reading = {name: each.arguments[name] for name in OF_BATCHES}
    binary = {name: x for name, x in options.items() if name not in (*reading, "top_label")}
    binary |= {"labels": WRONG_OR_RIGHT.names, "positive": 1, "ignore_index": TOP_IGNORED}
    binary |= {"framework": data.framework, "device": data.device}
    holder = sweep_from_data(swept._replace(group=batch.group), binary, data.ids, counts)
    return holder.copy(**reading, top_label=True, positive=None)


def _settle_classes(data: DataAtHand) -> None:
    """Finds the classes, and whether the scores are about each of them or about one."""
    has_class_axis = holds_scores(data.batch, data.options)
    # So that no score is taken for a label.
    data.options["threshold"] = None if has_class_axis else 0
    data.find_classes()
    del data.options["threshold"]
    classes = classes_so_far(data.options)
    if has_class_axis:
        _check_one_model(data.batch.preds, classes, data.options)
        if data.options.get("positive") is None:
            data.options["num_classes"] = classes.size
            return
    if classes.size != 2:
        raise InputError(
            "one score for each sample is about one of 2 classes, and the targets have "
            f"{classes.describe()}",
            Hint("; name both with {}", "labels=[...]") if classes.size == 1 else "",
        )
    options = data.options = with_positive(data.options, data.score_column)
    options |= {"num_classes": None, "labels": classes.as_argument()}
    if has_class_axis:
        scores = with_swept_scores(*data.plain(), lambda: None)[0].preds
        data.batch = data.batch._replace(preds=scores)
    targets = data.batch.targets
    is_text = isinstance(targets, Coded) and all(isinstance(x, str) for x in targets.categories)
    has_fixed_values = options.get("one_hot") or (classes.names and (classes.values or not is_text))
    if classes.position(options["positive"]) == 0 and not has_fixed_values:
        turned = (classes.values or classes.names or (0, 1))[::-1]
        options |= {"labels": turned, "positive": turned[1]}


def _check_one_model(scores: Any, classes: Classes, options: Options) -> None:
    """Refuses named columns that are more likely the scores of several models."""
    if not isinstance(scores, Frame) or not scores.names or options.get("score_type"):
        return
    if all(class_named_by(str(name), classes) is not None for name in scores.names):
        return
    sums = np.asarray(as_array(scores)[:_ROWS_LOOKED_AT], np.float64).sum(axis=1)
    if (abs(sums - 1) > _ROUNDING * (len(scores.names) + 1)).any():
        raise InputError(
            f"the columns {scores.names[:6]} do not add up to 1, so they are not one model's "
            "probabilities; if each is a model, use compare",
            Hint(", and if each is a class, give {}", 'score_type="logit"', "logit"),
            Hint(" or {}", 'score_type="raw"', "raw"),
        )
