"""Finds the classes and groups that `from_data` was not given."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.classes import (
    Label,
    is_label,
    is_missing,
    is_word,
    label_or_none,
    loosely,
    missing_among,
    one_spelling,
    truth_of,
)
from cmcore._core.errors import Hint, InputError
from cmcore._core.options import one_or_several
from cmcore._data.columns import Frame, encode_array
from cmcore._data.named_axes import without_affixes
from cmcore._data.unpack import as_array
from cmcore._engine.host_values import Coded
from cmcore._engine.registry import backend_for, on_host
from cmcore._engine.shapes import MASK, OPERAND_NAMES, PREDS, TARGETS, Batch

_MOST_FRACTIONS = 100
_MANY_CLASSES = 1000
_IF_MEANT = Hint(" If they are all classes, give {}", "labels=[...]")
_IF_SCORES = (
    Hint(" For scores of two classes give {}.", "threshold=0.5", 0.5),
    Hint(" To choose a threshold, give the column as {}.", "score", in_python=False),
)


def holds_scores(operands: Sequence[Any], options: dict[str, Any]) -> bool:
    """Whether preds have a class axis."""
    preds, targets = ([size for size in x.shape if size != 1] for x in operands[:2])
    return options.get("threshold") is None and len(preds) > len(targets) - bool(
        options.get("one_hot")
    )


def as_coded(name: str, x: Any) -> Coded:
    """Labels of any kind, on the host."""
    x = x.array() if isinstance(x, Frame) else x
    if isinstance(x, Coded):
        return x
    x = on_host(backend_for(x).arrays.prepare(x))
    if isinstance(x, np.ma.MaskedArray):  # what lies under the mask may be anything
        x = np.where(x.mask, x.compressed()[:1] if x.count() else x.data, x.data)
    if x.dtype.kind not in "biufV":
        return encode_array(x)
    x = x.astype(np.float32) if x.dtype.kind == "V" else x
    if x.dtype.kind in "biu" and x.size:
        x = x.view(np.uint8) if x.dtype == bool else x
        lowest, highest = int(x.min()), int(x.max())
        if lowest >= 0 and highest < 2**11:
            return Coded(x, range(highest + 1))
        if highest - lowest < 2**11 and highest < 2**63:
            return Coded(np.subtract(x, lowest, dtype=np.int64), range(lowest, highest + 1))
    check_not_scores(name, [label_or_none(value) for value in np.unique(x.flat[:10_000])])
    categories, codes = np.unique(x, return_inverse=True)
    return Coded(
        codes.reshape(x.shape), list(categories) if x.dtype.kind == "f" else categories.tolist()
    )


def groups_as_labels(group: Any) -> Coded:
    return _canonical(as_coded("group", group))


def find_labels(
    given: Any, plural: str, kept: HostArray | None = None
) -> tuple[Coded, list[Label]]:
    """Of one column, such as groups: the column as they are spelt, and their order.

    Only the entries that are `kept` bring labels.
    """
    group = groups_as_labels(given)
    spell = one_spelling(found := _present(group, kept))
    group, found = _spelt(group, spell), set(map(spell, found))
    if odd := [x for x in _used(group) if not is_label(x) and not is_missing(x)][:1]:
        raise TypeError(f"{plural} must be numbers, text or dates, not {odd[0]!r}")
    if not found:
        raise ValueError(f"the {plural} are only missing values, or there are no samples")
    labels = _in_order(found, [group])
    if plural != "groups":  # whose figures stand under their own names
        _check_spellings(labels, plural)
    return group, labels


def find_classes(
    batch: Batch, options: dict[str, Any], samples: int
) -> tuple[Batch, dict[str, Any]]:
    """Operands whose labels are spelt as the classes are, and the options with those classes."""
    if options.get("one_hot"):
        return batch, options | _of_one_hot(batch, options.get("class_axis"))
    operands, options = list(batch), dict(options)
    has_scores = holds_scores(batch, options)
    sides = [TARGETS] if has_scores or options.get("threshold") is not None else [PREDS, TARGETS]
    coded = {side: as_coded(OPERAND_NAMES[side], operands[side]) for side in sides}
    if all(
        x is None for x in (options.get("catch_all"), options.get("ignore_index"), operands[MASK])
    ):
        for side, x in coded.items():  # before any work on each of very many labels
            if not x.is_ordered and len(x.categories) > _MANY_CLASSES:
                check_not_scores(
                    OPERAND_NAMES[side], list(map(label_or_none, _used(x)[:_MANY_CLASSES]))
                )
        check_not_ids({side: _distinct(x) for side, x in coded.items()}, samples)
    coded = {side: _canonical(x) for side, x in coded.items()}
    ignored = options.get("ignore_index")
    ignored = [] if ignored is None else [label_or_none(x) for x in one_or_several(ignored)]
    every = {label for x in coded.values() for label in _used(x) if is_label(label)}
    if missing := missing_among(every) - {*ignored, options.get("catch_all")}:
        for side, x in coded.items():
            coded[side] = _spelt(x, lambda label: None if label in missing else label)
            operands[side] = coded[side]
    kept = _kept(coded[TARGETS], operands[MASK], ignored)
    found = {side: _present(x, kept) for side, x in coded.items()}
    if options.get("catch_all") is not None:  # so that stray answers do not become classes
        _check_answers(found.pop(PREDS, set()), found[TARGETS])
    if options.get("catch_all") in found[TARGETS]:
        found[TARGETS].discard(options["catch_all"])

    every = set().union(*found.values())
    if not every:
        raise InputError(
            "there are no samples to find classes in", Hint("; give {}", "labels=[...]")
        )
    spell = one_spelling(every)
    as_text = isinstance(spell(next(iter(every))), str)
    if not all(truth_of(label) is not None for label in every):
        _check_kinds(found)
    coded = {side: _spelt(x, spell) for side, x in coded.items()}
    found = {side: set(map(spell, seen)) for side, seen in found.items()}
    _check_plausible(found, samples)
    labels = _in_order(set().union(*found.values()), list(coded.values())[::-1])

    for side, x in coded.items():  # an array of numbers stays where it is
        if as_text or isinstance(operands[side], (Coded, Frame)):
            operands[side] = x
    is_sorted = not any(x.is_ordered for x in coded.values())
    if has_scores:
        labels, seen = _of_scores(operands, labels, options.get("class_axis")), labels
        if labels is seen:
            _check_column_order(labels, coded[TARGETS])
    elif options.get("threshold") is not None and set(labels) < {0, 1}:
        labels = [0, 1]
    if ignored:
        options["ignore_index"] = list(map(spell, ignored))
    if options.get("positive") is not None:
        options["positive"] = spell(label_or_none(options["positive"]))
        labels = sorted({*labels, options["positive"]}) if len(labels) == 1 else labels
    _check_spellings(labels, "classes")
    return Batch(*operands), options | {"labels": labels, "is_found": is_sorted}


def _of_one_hot(batch: Batch, axis: int | None) -> dict[str, Any]:
    frames = [x for x in (batch.targets, batch.preds) if isinstance(x, Frame) and x.names]
    shape = batch.targets.shape
    if axis is None and len(shape) > 2:
        raise ValueError("with one-hot targets of more than two axes, give class_axis")
    names = without_affixes(frames[0].names or [])[0] if frames else None
    return {"num_classes": shape[-1 if axis is None else axis], "labels": names, "is_found": True}


def _check_column_order(labels: list[Any], targets: Coded) -> None:
    """For scores whose columns have no names. scikit-learn's are in sorted order."""
    own = [x for x in targets.categories if x in labels] if targets.is_declared else labels
    if own != sorted(labels):
        raise InputError(
            f"the scores' columns have no names, so they may be in the targets' own order, "
            f"{own[:6]}, or sorted",
            Hint("; give {} in the order of the columns", "labels=[...]"),
        )


def _check_answers(answers: set[Any], classes: set[Any]) -> None:
    """Refuses to count as wrong what is only a class written in another way."""
    spell = one_spelling(classes)
    strays = set(map(spell, answers)) - set(map(spell, classes))
    names = {loosely(x): x for x in classes}
    if all(truth_of(label) is not None for label in classes):
        return
    if answers and not any(map(is_word, answers)):
        _check_kinds({PREDS: answers, TARGETS: classes})
    near = [x for x in strays if isinstance(x, str) and loosely(x) in names]
    if near:
        answer = min(near)
        raise InputError(
            f"the answer {answer!r} differs from the class {names[loosely(answer)]!r} only in its "
            "spelling; if they are one, clean the data first",
            Hint(", and to count it as wrong, give {}", "labels=[...]"),
        )


def _canonical(x: Coded) -> Coded:
    """With labels for categories. The members of an Enum keep its order."""
    if isinstance(x.categories, range):
        return x
    members = [c for c in x.categories if isinstance(c, enum.Enum) and not isinstance(c, int)]
    if members and len({type(member) for member in members}) == 1:
        order = list(dict.fromkeys([*type(members[0]), *x.categories]))
        x = Coded(x.translate(np.array([order.index(c) for c in x.categories])), order, True)
    labels = [label_or_none(category) for category in x.categories]
    pairs = zip(x.categories, labels, strict=True)
    return replace(x, categories=[c if label is None else label for c, label in pairs])


def _spelt(x: Coded, spell: Callable[[Any], Any]) -> Coded:
    return replace(x, categories=list(map(spell, x.categories)))


def _kept(targets: Coded, mask: Any, ignored: list[Any]) -> HostArray | None:
    """Which samples count, where that can be told before the classes are known."""
    kept = None
    if ignored:
        left_out = {str(label) for label in ignored}
        table = [str(c if is_label(c) else None) not in left_out for c in targets.categories]
        kept = targets.translate(np.array(table, bool))
    if mask is not None and not isinstance(mask, Frame):
        mask = np.asarray(mask.decode() if isinstance(mask, Coded) else on_host(mask), bool)
        if mask.ndim == len(targets.shape) and all(
            a in (1, b) for a, b in zip(mask.shape, targets.shape, strict=True)
        ):
            kept = np.broadcast_to(mask, targets.shape) & (True if kept is None else kept)
    return kept


def groups_in_use(batch: Batch, options: dict[str, Any]) -> HostArray | None:
    """Which entries of `group` have a sample that counts. None if all do, or it cannot be told."""
    ignored = options.get("ignore_index")
    shape, kept = tuple(batch.group.shape), None
    if ignored is not None and not options.get("one_hot"):
        ignored = [label_or_none(x) for x in one_or_several(ignored)]
        kept = _kept(_canonical(as_coded("targets", batch.targets)), batch.mask, ignored)
    elif batch.mask is not None:
        kept = np.asarray(on_host(as_array(batch.mask)), bool)
    if kept is None or kept.size == math.prod(shape):
        return kept
    is_by_first_axis = kept.shape[:1] == shape[:1] == (math.prod(shape),)
    return np.asarray(kept.reshape(len(kept), -1).any(axis=1)) if is_by_first_axis else None


def _present(x: Coded, kept: HostArray | None) -> set[Any]:
    if kept is not None and kept.size == x.codes.size:
        x = replace(x, codes=x.codes.reshape(-1)[kept.reshape(-1)])
    return set(filter(is_label, _used(x)))


def _used(x: Coded) -> list[Any]:
    return [x.categories[code] for code in np.flatnonzero(x.used()).tolist()]


def _in_order(found: set[Any], columns: Sequence[Coded]) -> list[Any]:
    """An ordered categorical's own order, and then any others sorted."""
    declared = [c for x in columns if x.is_ordered for c in x.categories if is_label(c)]
    if len({isinstance(label, str) for label in (*declared, *found)}) > 1:
        declared = []
    return list(dict.fromkeys([*declared, *sorted(found)]))


def check_not_scores(name: str, labels: Sequence[Any] | set[Any]) -> None:
    fractions = sum(isinstance(label, float) for label in labels)
    if fractions > _MOST_FRACTIONS:
        raise InputError(
            f"{name} holds over {_MOST_FRACTIONS} distinct fractions, so they look like "
            "probabilities or measurements, not classes.",
            *_IF_SCORES,
            _IF_MEANT,
        )


def _check_kinds(found: dict[int, set[Any]]) -> None:
    if [set(map(is_word, seen)) for seen in found.values()] in (
        [{True}, {False}],
        [{False}, {True}],
    ):
        check_not_scores("preds", found[PREDS])
        naming = Hint("; give {} to say which name each number stands for", "labels=[...]")
        raise InputError("one side holds numbers and the other names", naming)


def _distinct(x: Coded) -> int:
    return len(x.categories) if len(x.categories) <= _MANY_CLASSES else int(x.used().sum())


def check_not_ids(sizes: dict[int, int], samples: int, among: str = "") -> None:
    """From the number of distinct values on each side."""
    for side, size in sizes.items():
        if size > _MANY_CLASSES and (size > 0.9 * samples or size > 20 * min(sizes.values()) > 0):
            catching = Hint(" For free-form answers give {}.", 'catch_all="other"', "other")
            raise InputError(
                f"{OPERAND_NAMES[side]} holds {size:,} distinct values in {among}{samples:,} "
                "samples, so it looks like a column of ids, scores or free text, not classes.",
                *([*_IF_SCORES, catching] if side == PREDS else []),
                _IF_MEANT,
            )


def _check_plausible(found: dict[int, set[Any]], samples: int) -> None:
    for side, seen in found.items():
        check_not_scores(OPERAND_NAMES[side], seen)
    check_not_ids({side: len(seen) for side, seen in found.items()}, samples)
    preds, targets = found.get(PREDS, set()), found[TARGETS]
    is_binary = len(targets) <= 2 and all(isinstance(x, int) for x in targets)
    if is_binary and any(isinstance(x, float) for x in preds):
        raise InputError(
            "preds holds fractions and targets does not, so they look like probabilities, not "
            "classes.",
            *_IF_SCORES,
            _IF_MEANT,
        )


def _of_scores(operands: Sequence[Any], seen: list[Any], class_axis: int | None) -> list[Any]:
    """Scores declare their classes by their width, and by their columns' names."""
    preds, samples = operands[PREDS], [n for n in operands[TARGETS].shape if n != 1]
    shape = tuple(preds.shape)
    axes = {axis % len(shape) for axis in ((1, -1) if class_axis is None else (class_axis,))}
    widths = {
        shape[a] for a in axes if [n for i, n in enumerate(shape) if i != a and n != 1] == samples
    }
    if not widths:
        raise ValueError(
            f"preds of shape {shape} do not fit targets of shape {tuple(operands[TARGETS].shape)}"
        )
    width, spell = widths.pop(), one_spelling(seen)
    if isinstance(preds, Frame) and preds.names:
        for names in (preds.names, without_affixes(preds.names)[0]):
            names = list(map(spell, names))
            if set(seen) <= set(names) and len({isinstance(name, str) for name in names}) == 1:
                return names
    if all(isinstance(label, int) and 0 <= label < width for label in seen):
        return list(range(width))
    if len(seen) != width:
        raise ValueError(
            f"the scores have {width} columns and targets has {len(seen)} classes; give "
            "labels=[...] in the order of the columns"
        )
    return seen


def _check_spellings(labels: Sequence[Label], plural: str) -> None:
    if not isinstance(labels[0], str):
        return
    first: dict[str, Label] = {}
    twins = [(other, x) for x in labels if (other := first.setdefault(loosely(x), x)) != x]
    if twins:
        listed = ", ".join(f"{a!r} and {b!r}" for a, b in twins[:3])
        raise InputError(
            f"{listed} differ only in their spelling; if they are one, clean the data first",
            Hint(f", and if they are different {plural}, give {{}}", "labels=[...]"),
        )
