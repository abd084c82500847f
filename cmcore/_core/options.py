"""The types of options that many calls share, and checks of single options."""

from __future__ import annotations

import operator
import os
from collections.abc import Collection, Iterable
from typing import Any, Literal, TypeAlias

import numpy as np

Framework: TypeAlias = Literal["numpy", "torch", "tensorflow", "jax"]
Rows: TypeAlias = Literal["pred", "true"]
Over: TypeAlias = Literal["true", "pred", "all"]
OnInvalid: TypeAlias = Literal["raise", "skip"]
Store: TypeAlias = Literal["dense", "classwise", "sparse"]
Resampled: TypeAlias = Literal["samples", "groups"] | None
Skip: TypeAlias = Literal["undefined", "absent", "monai"] | None  # in a mean over groups
ScoreType: TypeAlias = Literal["probability", "logit", "raw"] | None
BoxFormat: TypeAlias = Literal["xyxy", "xywh", "cxcywh"]
Scheme: TypeAlias = Literal["IOB2", "IOBES", "BILOU", "BMES"] | None
FilePath: TypeAlias = str | os.PathLike[str]


def shortened(text: str, most: int = 80) -> str:
    """For a table or a message. Both ends stay, since long names may differ only in their last."""
    return text if len(text) <= most else f"{text[: most - 33]}...{text[-30:]}"


def nearest(name: str, choices: Iterable[str]) -> str:
    """A clause with the choice that may have been meant, if there is one."""
    import difflib

    folded = {choice.casefold(): choice for choice in choices}
    found = difflib.get_close_matches(name.casefold(), folded, 1)
    return f" (did you mean {folded[found[0]]!r}?)" if found else ""


def check_options(call: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise TypeError(
                f"{call} got the unknown option {name!r}{nearest(name, known)}; it takes "
                f"{', '.join(known) or 'none'}"
            )


def check_choice(name: str, given: object, choices: tuple[object, ...]) -> None:
    if not any(type(given) is type(choice) and given == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {given!r}")


def as_count(given: Any, what: str, least: int = 1) -> int:
    if isinstance(given, bool) or not hasattr(given, "__index__"):
        raise TypeError(f"{what} must be an integer, not {given!r}")
    count = operator.index(given)
    if count < least:
        raise ValueError(f"{what} must be at least {least}, not {count}")
    return count


def one_or_several(given: Any) -> list[Any]:
    """A scalar, a collection or an array as a list of Python values."""
    if type(given) not in (list, tuple, str, int):
        if getattr(getattr(given, "dtype", None), "kind", None) == "M":  # tolist may give integers
            return list(given) if given.shape else [given]
        if hasattr(given, "to_pylist"):
            given = given.to_pylist()
        elif hasattr(given, "tolist") and not isinstance(given, np.floating):
            given = given.tolist()
    if isinstance(given, (str, bytes)) or not isinstance(given, Iterable):
        return [given]
    return list(given)
