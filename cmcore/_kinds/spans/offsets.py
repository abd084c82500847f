"""Spans that are given by their ends, as spaCy and Transformers' pipelines give them."""

from __future__ import annotations

import math
import numbers
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cmcore._core.errors import InvalidLabelError
from cmcore._core.options import one_or_several
from cmcore._core.spec import Spec
from cmcore._data.columns import library_of
from cmcore._kinds.matches import INVALID, Pairs
from cmcore._kinds.spans.tags import split_tag


class Offsets(NamedTuple):
    start: Any
    end: Any
    label: Any
    score: float = math.nan


def _as_offsets(x: Any) -> Offsets | None:
    if isinstance(x, Mapping):
        label = next((x[key] for key in ("entity_group", "label", "entity") if key in x), None)
        return Offsets(x.get("start"), x.get("end"), label, x.get("score", math.nan))
    if hasattr(x, "start_char"):
        return Offsets(x.start_char, x.end_char, x.label_)
    is_triple = isinstance(x, (list, tuple)) and len(x) == 3 and isinstance(x[2], str)
    return Offsets(*x) if is_triple and not isinstance(x[0], str) else None


def _sentences(given: Any) -> list[Any]:
    if library_of(given) or getattr(given, "dtype", None) == np.dtype(object):
        given = one_or_several(given)
    if hasattr(given, "ents"):
        return [given.ents]
    if not isinstance(given, (list, tuple)):
        return []
    if given and _as_offsets(given[0]) is not None:
        return [given]
    return [getattr(x, "ents", x) for x in given]


def are_offsets(preds: Any, targets: Any) -> bool:
    for side in (targets, preds):
        lists = (
            x
            for x in _sentences(side)
            if not isinstance(x, str) and getattr(x, "ndim", None) != 0 and hasattr(x, "__len__")
        )
        if _as_offsets(next((next(iter(x)) for x in lists if len(x)), None)) is not None:
            return True
    return False


def read_offsets(preds: Any, targets: Any) -> list[list[list[Offsets]]]:
    """For each side and sentence."""
    sides = {"preds": _sentences(preds), "targets": _sentences(targets)}
    if min(sizes := [len(x) for x in sides.values()]) == 0 and max(sizes) == 1:
        sides = {name: x or [[]] for name, x in sides.items()}  # one sentence, without any span
    elif sizes[0] != sizes[1]:
        raise ValueError(f"preds has {sizes[0]:,} sentences, and targets {sizes[1]:,}")

    def read(name: str, number: int, sentence: Any) -> list[Offsets]:
        spans = [_as_offsets(x) for x in sentence] if hasattr(sentence, "__iter__") else [None]
        if None in spans:
            raise TypeError(
                f"sentence {number} of {name} must be a list of (start, end, label) too"
            )
        return [x for x in spans if x is not None]

    return [[read(name, *x) for x in enumerate(side)] for name, side in sides.items()]


def types_of_offsets(preds: Any, targets: Any) -> list[str]:
    labels = {
        x.label for side in read_offsets(preds, targets) for sentence in side for x in sentence
    }
    return sorted(x for x in labels if isinstance(x, str) and not _is_tag(x))


def _is_tag(label: str) -> bool:
    return label[:2] in ("B-", "I-") and split_tag(label) is not None


def match_offsets(spec: Spec, preds: Any, targets: Any) -> Pairs:
    """Of spans with the same ends, those of one type pair first."""
    background, rows = spec.reported.proper, []
    positions = {label: place for place, label in enumerate(spec.reported.labels()[:-1])}
    sides = read_offsets(preds, targets)
    for number, sentence in enumerate(zip(*sides, strict=True)):
        places: Any = defaultdict(lambda: ([], []))
        for side, spans in enumerate(sentence):
            for x in spans:
                if (fault := _fault(x, positions)) is None:
                    places[x.start, x.end][side].append((positions[x.label], x.score))
                elif spec.on_invalid == "raise":
                    raise InvalidLabelError(
                        f"an invalid {('prediction', 'target')[side]} in sentence {number}, "
                        f"{x[:3]}: {fault}. Nothing from this batch was counted.",
                        row=number,
                    )
                else:
                    rows.append((*(INVALID, background)[:: 1 - 2 * side], number, math.nan, 0, 0))
        for ends, (found, real) in places.items():
            left, wrong = sorted(label for label, _ in real), []
            for label, score in sorted(found):
                if label in left:
                    left.remove(label)
                    rows.append((label, label, number, score, *ends))
                else:
                    wrong.append((label, score))
            rows += [
                (label, left.pop(0) if left else background, number, score, *ends)
                for label, score in wrong
            ]
            rows += [(background, label, number, math.nan, *ends) for label in left]
    table = np.array(rows, np.float64).reshape(-1, 6)
    pred, true, owner = table[:, :3].T.astype(np.int64)
    return Pairs(pred, true, owner, len(sides[0]), table[:, 3], table[:, 4:])


def _fault(span: Offsets, positions: Mapping[Any, int]) -> str | None:
    if (
        not all(isinstance(x, numbers.Real) and x % 1 == 0 for x in span[:2])
        or not 0 <= span.start < span.end
    ):
        cure = "; if your ends are inclusive, add 1 to each" if span.start == span.end else ""
        return f"its ends must be whole numbers, with the start before the end{cure}"
    if isinstance(span.label, str) and span.label in positions:
        return None
    if isinstance(span.label, str) and _is_tag(span.label):
        return 'that is one token\'s tag; give a pipeline aggregation_strategy="simple"'
    return f"the types are {list(positions)[:12]}"
