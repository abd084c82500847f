"""Tags such as "B-PER": a prefix that places a token in a span, and the span's type."""

from __future__ import annotations

from collections.abc import Iterable

from cmcore._model.classes import Classes
from cmcore._model.options import Scheme

OUTSIDE = "O"
PREFIXES: dict[Scheme, str] = {None: "BIESLUM", "IOB2": "BI", "IOBES": "BIES", "BILOU": "BILU"}
PREFIXES["BMES"] = "BMES"
SPECIAL_TOKENS = ("[CLS]", "[SEP]", "[PAD]", "[MASK]", "[UNK]", "<s>", "</s>", "<pad>", "<unk>")


def split_tag(tag: str) -> tuple[str, str] | None:
    """None without a prefix of any scheme. The type may hold hyphens, or be empty."""
    prefix, _, kind = tag.partition("-")
    return (prefix, kind) if len(prefix) == 1 and prefix in PREFIXES[None] else None


def types_among(tags: Iterable[str]) -> list[str]:
    """Prefixes alone, as in the segmentation of words, are of one type."""
    types = {parts[1] for tag in tags if (parts := split_tag(tag))}
    return ["span"] if types == {""} else sorted(types - {""})


def check_are_types(classes: Classes) -> None:
    if classes.names is None or classes.values is not None:
        raise TypeError("labels must be a list of the types' names; id2label goes in tags=")
    if len(set(classes.names)) < classes.size:
        raise ValueError("labels holds a type more than once")
    if OUTSIDE in classes.names and (types := types_among(classes.names)):
        raise ValueError(f"labels are the types of span, such as {types[:3]}; these go in tags=")
