"""One page from which to explore a matrix. Python computes its figures; `assets` only show them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

Preview: TypeAlias = Callable[[Any], Any] | Mapping[Any, Any] | Sequence[Any]

PREVIEW_BYTES = 20_000_000
