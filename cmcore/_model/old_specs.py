"""What stands in for the specs in pickles of earlier releases."""

from __future__ import annotations

import math
from typing import Any

from cmcore._model.kinds import KINDS
from cmcore._model.presets import stored_spec
from cmcore._model.spec import Spec


class OldSpec:
    """Takes the fields that a spec had, and turns into today's."""

    def __setstate__(self, old: dict[str, Any]) -> None:
        classes, groups, cuts, ignore = old["classes"], old["groups"], old["cuts"], old["ignore"]
        named = groups if old["kind"] == "multilabel" else classes
        candidates: dict[str, Any] = old | {
            "labels": named.as_argument(),
            "num_labels": named.size,
            "num_classes": None
            if (old["kind"], old["store"]) == ("sweep", "dense")
            else named.size,
            "groups": groups and (groups.as_argument() or groups.size),
            "threshold": cuts,
            "thresholds": cuts,
            "ignore_index": [*ignore.values, *ignore.names, *([math.nan] if ignore.nan else [])],
        }
        kind = KINDS[old["kind"]]
        spec = stored_spec(kind.name, {name: candidates[name] for name in kind.versions[1]})
        vars(self).update(vars(spec))
        self.__class__ = Spec  # type: ignore[assignment]


class Unused:
    """A part of a pickled spec, which is now made from its arguments alone."""

    def __new__(cls, *_: Any) -> Unused:
        return super().__new__(cls)
