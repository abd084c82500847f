"""Counts labels that are all at hand or in files, and refuses classes that no model would give."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.cells import Cells
from cmcore._core.errors import FileRow, Hint, InputError, InvalidLabelError
from cmcore._core.kind import Options
from cmcore._core.spec import SIDE_COUNTERS, Spec
from cmcore._core.tally import Tally
from cmcore._data.columns import Frame
from cmcore._data.discovery import as_coded, holds_scores
from cmcore._data.from_data import DataAtHand, PlaceOfRow, condense, with_positive
from cmcore._data.misuse import check_entries_are_samples, check_not_colours
from cmcore._engine.holder import Holder
from cmcore._engine.host_values import Coded
from cmcore._engine.records import tally_of_codes
from cmcore._engine.shapes import Batch
from cmcore._files.batches import FileBatch, batch_of, ids_of, read_rows
from cmcore._files.tables import FileRows, Tables
from cmcore._kinds.matrix.kind import MATRIX
from cmcore._stats.comparison import Triples

_NEARLY_ALL = 0.9
_FEWEST_RENAMED = 5  # samples
_FEW_CLASSES = 100  # among more, few samples pair up by chance
_IF_MEANT = Hint(", and if they are different classes, give {}", "labels=[...]")


def matrix_from_data(
    batch: Batch,
    options: Mapping[str, Any],
    ids: Any = None,
    counts: Any = None,
    place_of: PlaceOfRow | None = None,
) -> Holder:
    data = DataAtHand(MATRIX, batch, options, ids, counts, place_of)
    has_threshold = options.get("threshold") is not None
    shape = tuple(data.batch.targets.shape)
    could_be_rows = len(shape) > 1 and shape == tuple(data.batch.preds.shape)
    if could_be_rows and not data.has_classes and options.get("one_hot") is None:
        check_entries_are_samples(data.batch, has_threshold, "use MultilabelConfusionMatrix")
        check_not_colours(data.batch.targets, options.get("ignore_index"))
        data.options["one_hot"] = False  # which the values have now settled
    if counts is None and _are_long_columns(data.batch, data.options):
        _condense(data)
    data.find_groups()
    data.find_classes()
    if has_threshold:
        data.options = with_positive(data.options, data.score_column)
    holder = data.counted(*data.plain())
    if not data.has_classes:
        with holder.reading(checked=False) as tally:
            check_found_classes(tally.spec, tally.cells)
    return holder


def _are_long_columns(batch: Batch, options: Options) -> bool:
    """Whether counting their codes first is quicker than looking for labels in every row."""
    if batch.mask is not None or batch.weights is not None:
        return False
    if options.get("one_hot") or options.get("keep_samples"):
        return False
    if options.get("threshold") is not None or holds_scores(batch, options):
        return False
    if any(isinstance(x, Frame) or hasattr(x, "mask") for x in batch):
        return False
    is_coded = any(isinstance(x, Coded) for x in batch)
    must_look = options.get("num_classes") is None
    return (is_coded or must_look) and math.prod(batch.targets.shape) > 2**12


def _condense(data: DataAtHand) -> None:
    """To the combinations of labels that occur, with their counts."""
    columns = {name: as_coded(name, x) for name, x in data.batch._asdict().items() if x is not None}
    if (found := condense(list(columns.values()))) is not None:
        rows, data.repeats = found
        data.batch = Batch(**dict(zip(columns, rows, strict=True)))


def check_found_classes(spec: Spec, cells: Cells) -> None:
    """For classes that came from the data itself, where any stray value becomes one."""
    pooled = cells.pooled()
    tp, fp, fn = (pooled.dense() if spec.is_classwise else pooled.margins())[0]
    fault = _of_numbering(spec, tp + fp, tp + fn) or _of_renaming(spec, pooled, tp + fp, tp + fn)
    if fault:
        raise InputError(fault, _IF_MEANT)


def _of_numbering(spec: Spec, predicted: HostArray, support: HostArray) -> str | None:
    classes = spec.classes
    if classes.names is not None or classes.size > 2**12 or spec.catch_all is not None:
        return None
    preds, targets = (
        {classes.value(i) for i in np.flatnonzero(x).tolist()} for x in (predicted, support)
    )
    if len(preds) < 2 or len(preds) != len(targets) or preds == targets:
        return None
    sides = {"preds": preds, "targets": targets}
    for (lower, low), (higher, high) in itertools.permutations(sides.items()):
        if low == set(range(len(low))) and high == {x + 1 for x in low}:
            return (
                f"{higher} are numbered from 1 and {lower} from 0, so their classes may be one "
                f"apart; if so, add 1 to {lower}"
            )
        if low == {0, 1} and high in ({0, 255}, {-1, 1}):
            return (
                f"{lower} hold 0 and 1, and {higher} {min(high)} and {max(high)}, which makes 3 "
                f"classes; if they are two, map one side, as in {higher} == {max(high)}"
            )
    return None


def _of_renaming(spec: Spec, cells: Cells, predicted: HostArray, support: HostArray) -> str | None:
    """A model may never predict some classes, but then it has none of its own in their place."""
    only_predicted, only_true = (predicted > 0) & (support == 0), (support > 0) & (predicted == 0)
    only_predicted[spec.classes.size :] = False
    if spec.is_classwise or np.count_nonzero(support) < 2 or not only_predicted.any():
        return None
    _, pred, true, amount = cells.gathered()
    # One class under two names: nearly all of either is the other.
    is_renamed = only_predicted[pred] & only_true[true]
    is_renamed &= amount >= _NEARLY_ALL * np.maximum(support[true], predicted[pred])
    is_most = amount[is_renamed].sum() > amount.sum() / 2 and spec.classes.size <= _FEW_CLASSES
    is_most = is_most and np.count_nonzero(is_renamed) > 1
    is_apart = spec.classes.names is not None and not (predicted * support).any()
    if is_apart and np.count_nonzero(predicted) > 1:
        return "preds and targets have no class in common; give both sides the same labels"
    if not (is_most or (amount[is_renamed] >= _FEWEST_RENAMED).any()):
        return None
    largest = np.flatnonzero(is_renamed)[amount[is_renamed].argmax()]
    said, meant = (spec.reported.label(int(x[largest])) for x in (pred, true))
    return (
        f"only the predictions have {said!r}, where only the targets have {meant!r}; if those are "
        "the same, give both sides the same labels"
    )


def read_labels(tables: Tables, options: Options) -> FileRows:
    def count_head(head: FileRows) -> None:
        _counted(batch_of(tables, head, options), options | {"keep_samples": False})

    return read_rows(tables, options, count_head=count_head)


def _counted(batch: FileBatch, options: Options) -> Holder:
    def place_of(row: int) -> FileRow:
        return batch.tables.place_of(batch.rows, row % batch.rows.counts.size)

    return matrix_from_data(batch.operands, options, counts=batch.counts, place_of=place_of)


def count_rows(tables: Tables, options: Options) -> Holder:
    batch = batch_of(tables, read_labels(tables, options), options)
    if (ids := ids_of(tables, batch.rows)) is None:
        return _counted(batch, options)
    try:
        return matrix_from_data(batch.operands, options, ids)
    except InvalidLabelError:
        _counted(batch, options | {"keep_samples": False})  # which says where the row is
        raise


def counted_with_codes(batch: FileBatch, options: Options) -> tuple[Tally, HostArray, HostArray]:
    """The counts, which rows reach a cell, and the code of that cell."""
    tally = _counted(batch, options).tally()
    # Counted once more as single samples, the rows say which cell each of them is in.
    with matrix_from_data(batch.operands, options | {"keep_samples": True}).reading() as x:
        kept = x.samples
    assert kept is not None
    codes = kept.groups.astype(np.int64) * tally.spec.shape[2] ** 2 + kept.cells[:, 0]
    return tally, kept.ids, codes


def count_models(tables: Tables, options: Options) -> tuple[list[Tally], list[Triples]]:
    """For several columns of predictions: each one's counts, and its samples beside the first's."""
    batch = batch_of(tables, read_labels(tables, options), options)
    models = len(tables.roles("pred"))
    together, rows, codes = counted_with_codes(batch, options)
    spec, each = together.spec, batch.rows.counts.size
    is_in_all = np.bincount(rows % each, minlength=each)[rows % each] == models
    if not is_in_all.all():
        raise tables.place_of(batch.rows, int(rows[~is_in_all][0] % each)).error(
            "only some models have a valid prediction, so skipping it would favour the others",
            Hint("; {} counts it as wrong", 'catch_all="other"', "other"),
        )
    repeats = batch.counts[rows].astype(np.int64).reshape(models, -1)
    size = spec.shape[2]
    codes = codes.reshape(models, -1)
    tallies = [
        tally_of_codes(spec, *model).under(spec) for model in zip(codes, repeats, strict=True)
    ]
    for tally in tallies:  # all of which left out the same samples
        tally.counts[-SIDE_COUNTERS:] = together.sides // models
    pred, true = np.divmod(codes % size**2, size)
    return tallies, [Triples(true[0], pred[0], x, repeats[0]).in_order() for x in pred[1:]]
