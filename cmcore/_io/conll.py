"""CoNLL's files: a line for each token, which ends in its true and its predicted tag."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cmcore._io.lines import bad_line, numbered_fields
from cmcore._io.paths import unpacked
from cmcore._model.errors import InputError
from cmcore._model.messages import file_named, message_of
from cmcore._model.options import Scheme
from cmcore._model.span_tags import OUTSIDE, PREFIXES, SPECIAL_TOKENS, split_tag

_BOUNDARIES = ("-DOCSTART-", "-X-")


class Conll(NamedTuple):
    preds: list[list[str]]
    targets: list[list[str]]


def read_conll(
    paths: Sequence[Path], encoding: str, scheme: Scheme, types: Sequence[str] | None, skips: bool
) -> Conll:
    """With `skips`, tags that are not valid are left for the counts to set aside."""

    @functools.cache
    def is_tag(text: str) -> bool:
        prefix, kind = split_tag(text) or ("?", "")
        return text == OUTSIDE or (
            prefix in PREFIXES[scheme] and (types is None or kind in (*types, ""))
        )

    found, kinds = Conll([], []), "one of the labels" if types else "a type"
    allowed = ", ".join(f"{prefix}-" for prefix in PREFIXES[scheme])
    for path in paths:
        is_open, before = False, len(found.preds)
        with tempfile.TemporaryDirectory(prefix="cmcore-") as folder:
            try:
                plain = unpacked(path, Path(folder))
            except ValueError as error:
                raise InputError(
                    "cannot read " + file_named(path) + ": " + message_of(error)
                ) from None
            for number, fields in numbered_fields(plain, encoding, path):
                if not fields or fields[0] in _BOUNDARIES:
                    is_open = False
                    continue
                true, pred = ["", *fields][-2:]
                is_sound = is_tag(true) and (is_tag(pred) or pred in SPECIAL_TOKENS)
                if fields[0][0] == "#" and not is_open and not (is_tag(true) or is_tag(pred)):
                    continue  # a comment, and not the word "#"
                if not (is_sound or skips):
                    raise bad_line(
                        path,
                        number,
                        f"it ends in {' '.join(fields[-2:])[:80]!r}, and not in a true and a "
                        f"predicted tag, each O or {kinds} after one of {allowed}",
                    )
                if not is_open:
                    found.preds.append([])
                    found.targets.append([])
                is_open = True
                found.preds[-1].append(pred)
                found.targets[-1].append(true)
        if len(found.preds) == before:
            raise InputError(file_named(path) + " has no tokens")
    return found
