"""Finds the spans in sentences of tags, and pairs those that have the same boundaries."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cmcore._core.arrays import HostArray
from cmcore._core.classes import Classes, label_or_none, parse_classes
from cmcore._core.errors import Hint, InvalidLabelError, Parts
from cmcore._core.spec import Spec
from cmcore._engine.advice import counted
from cmcore._kinds.matches import INVALID, Pairs
from cmcore._kinds.spans.offsets import are_offsets, match_offsets
from cmcore._kinds.spans.tags import (
    OUTSIDE,
    PREFIXES,
    SPECIAL_TOKENS,
    Tokens,
    is_one_sentence,
    read_tokens,
    split_tag,
)

# A token's code is its type's position times 8, plus these bits; or one of the last three.
_OPENS, _CLOSES, _INSIDE = 1, 2, 4
_ROLES = {"B": _OPENS, "I": 0, "M": 0, "E": _CLOSES, "L": _CLOSES}
_ROLES |= dict.fromkeys("SU", _OPENS | _CLOSES)
_OUTSIDE, _UNKNOWN, _IGNORED = 0, -8, -16


class _Spans(NamedTuple):
    first: HostArray
    last: HostArray
    kind: HostArray


def match_spans(spec: Spec, preds: Any, targets: Any, mask: Any) -> Pairs:
    if are_offsets(preds, targets):
        if mask is not None:
            raise ValueError("mask is for tokens, and spans that are given by their ends have none")
        return match_offsets(spec, preds, targets)
    known, is_single = spec.derived(_known_tags), is_one_sentence(targets)
    said = read_tokens("preds", preds, known, is_single)
    meant = read_tokens("targets", targets, known, is_single)
    _check_lengths("preds", said, meant)
    pred, true = _codes(spec, said, is_predicted=True), _codes(spec, meant, is_predicted=False)
    is_kept = true != _IGNORED
    if mask is not None:
        flags = read_tokens("mask", mask, None, is_single)
        _check_lengths("mask", flags, meant)
        if any(isinstance(x, (str, type(None))) or x != x for x in flags.tags.categories):
            raise ValueError("mask must hold True or False for each token")
        is_kept &= flags.tags.translate(np.array(flags.tags.categories, bool))

    sentence = np.repeat(np.arange(meant.lengths.size, dtype=np.int32), meant.lengths)
    bad_true = np.flatnonzero(is_kept & (true < 0))
    bad_pred = np.flatnonzero(is_kept & (pred < 0) & (true >= 0))
    if bad_true.size or bad_pred.size:
        if spec.on_invalid == "raise":
            side = ("target", meant, bad_true) if bad_true.size else ("prediction", said, bad_pred)
            raise _error(spec, *side, sentence)
        is_kept &= ~np.isin(sentence, sentence[np.concatenate([bad_true, bad_pred])])

    pairs = _paired(spec, pred, true, sentence, is_kept, meant.lengths)
    background = spec.reported.proper
    pairs = pairs.plus(background, INVALID, sentence[bad_true])
    return pairs.plus(INVALID, background, sentence[bad_pred])


def _paired(
    spec: Spec,
    pred: HostArray,
    true: HostArray,
    sentence: HostArray,
    is_kept: HostArray,
    lengths: HostArray,
) -> Pairs:
    kept = None if is_kept.all() else np.flatnonzero(is_kept)
    if kept is not None:
        pred, true, sentence = pred[kept], true[kept], sentence[kept]
    is_same_sentence, background = sentence[1:] == sentence[:-1], spec.reported.proper
    found, real = (_spans(x, is_same_sentence, spec.arguments["scheme"]) for x in (pred, true))

    starting_at = np.full(true.size, real.first.size, np.int32)
    starting_at[real.first] = np.arange(real.first.size)
    partner = starting_at[found.first]
    partner[np.append(real.last, -1)[partner] != found.last] = real.first.size
    is_missed = np.ones(real.first.size + 1, bool)
    is_missed[partner] = False
    missed = np.flatnonzero(is_missed[:-1])
    kinds = found.kind, np.append(real.kind, background)[partner]
    pairs = Pairs(*kinds, sentence[found.first], lengths.size)
    if not spec.keep_samples:
        return pairs.plus(background, real.kind[missed], sentence[real.first[missed]])

    def ends(spans: _Spans) -> Any:
        """Among all the tokens of their sentences."""
        places = np.stack([spans.first, spans.last], axis=1)
        starts = (np.cumsum(lengths) - lengths)[sentence[places]]
        return (places if kept is None else kept[places]) - starts + [0.0, 1.0]

    pairs = pairs._replace(scores=np.full(found.first.size, np.nan), details=ends(found))
    return pairs.plus(
        background, real.kind[missed], sentence[real.first[missed]], ends(real)[missed]
    )


def _spans(codes: HostArray, is_same_sentence: HostArray, scheme: str | None) -> _Spans:
    before, after = codes[:-1], codes[1:]
    # The same type, inside on both sides, and nothing that closes or opens between them.
    goes_on = (
        (before & ~_OPENS == after & ~_CLOSES) & (before & _CLOSES == 0) & (after & _OPENS == 0)
    )
    goes_on &= is_same_sentence
    is_first, is_last = codes != _OUTSIDE, codes != _OUTSIDE
    is_first[1:] &= ~goes_on
    is_last[:-1] &= ~goes_on
    first, last = np.flatnonzero(is_first), np.flatnonzero(is_last)
    if scheme is not None:
        is_well_formed = codes[first] & _OPENS != 0
        if scheme != "IOB2":
            is_well_formed &= codes[last] & _CLOSES != 0
        first, last = first[is_well_formed], last[is_well_formed]
    return _Spans(first, last, codes[first] >> 3)


def _check_lengths(name: str, tokens: Tokens, targets: Tokens) -> None:
    own, wanted = tokens.lengths, targets.lengths
    if own.size != wanted.size:
        raise ValueError(f"{name} has {own.size:,} sentences, and targets {wanted.size:,}")
    if (own != wanted).any():
        odd = np.argmax(own != wanted)
        raise ValueError(
            f"sentence {odd} has {own[odd]:,} tokens in {name}, and {wanted[odd]:,} in targets"
        )


def _known_tags(spec: Spec) -> Classes | None:
    tags = spec.arguments["tags"]
    return None if tags is None else parse_classes(None, tags, "tags", "tags")


def _codes(spec: Spec, tokens: Tokens, is_predicted: bool) -> HostArray:
    book, categories = spec.derived(_codebook, is_predicted), tokens.tags.categories
    table = [book.get(x if type(x) is int else label_or_none(x), _UNKNOWN) for x in categories]
    return tokens.tags.translate(
        np.array(table, np.int16 if spec.classes.size < 4000 else np.int32)
    )


def _codebook(spec: Spec, is_predicted: bool) -> dict[Any, int]:
    types, known = spec.reported.labels()[:-1], spec.derived(_known_tags)
    book: dict[Any, int] = {OUTSIDE: _OUTSIDE}
    for prefix in PREFIXES[spec.arguments["scheme"]]:
        role = _ROLES[prefix] | _INSIDE
        book |= {f"{prefix}-{name}": 8 * position | role for position, name in enumerate(types)}
        if len(types) == 1:  # where tags often leave the type out
            book[prefix] = role
    book |= {None if x != x else x: _IGNORED for x in spec.arguments["ignore_index"]}
    book |= dict.fromkeys(SPECIAL_TOKENS if is_predicted else (), _OUTSIDE)
    if known is not None:
        book = {known.value(i): book.get(x, _UNKNOWN) for i, x in enumerate(known.labels())} | book
    return book


def _error(
    spec: Spec, noun: str, tokens: Tokens, places: HostArray, sentence: HostArray
) -> InvalidLabelError:
    tag = label_or_none(tokens.tags.categories[tokens.tags.codes[places[0]]])
    known = spec.derived(_known_tags)
    if known is not None and isinstance(tag, int) and known.find(tag) is not None:
        tag = known.label(known.position(tag))
    number = int(sentence[places[0]])
    said = f"{counted(places.size, 'invalid ' + noun)}, such as {tag!r} in sentence {number}: "
    cure: Parts = [_cure(spec, tag, known)]
    if tag in SPECIAL_TOKENS and tag not in spec.arguments["ignore_index"]:
        cure = ["it marks no word", Hint("; give {}", f"ignore_index={tag!r}", tag)]
    return InvalidLabelError(said, *cure, ". Nothing from this batch was counted.", row=number)


def _cure(spec: Spec, tag: Any, known: Classes | None) -> str:
    if tag is None:
        return "a tag is missing, or a score is NaN"
    if tag in spec.arguments["ignore_index"]:
        return "only targets can be ignored; the order is (preds, targets)"
    if not isinstance(tag, str):
        if known is None:
            return "tag ids need tags=id2label in the constructor"
        return f"tags has no such id, and ignore_index is {spec.arguments['ignore_index']}"
    parts, scheme = split_tag(tag), spec.arguments["scheme"]
    if parts is not None and parts[0] in PREFIXES[scheme]:
        return f"the types are {spec.reported.labels()[:-1][:12]}"
    prefixes = ", ".join(f"{prefix}-" for prefix in PREFIXES[scheme])
    under = "" if scheme is None else f" in {scheme}"
    return f"a tag{under} is {OUTSIDE!r}, or a type after one of {prefixes}"
