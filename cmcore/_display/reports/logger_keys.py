"""Names as keys that loggers accept. MLflow's rules are the strictest: a key may become a path."""

from __future__ import annotations

import re
from collections.abc import Iterable

_LONGEST = 60  # characters, of up to 4 bytes, in a file's name


def safe_part(name: str) -> str:
    plain = re.sub(r"[^\w-]+", "_", name)[:_LONGEST] or "_"
    return plain.replace("dataloader_idx_", "dataloader-idx_")  # which Lightning keeps for itself


def safe_names(names: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """Distinct even where case is ignored. They do not depend on the order of `names`."""
    found = {name: name for name in reserved}
    taken, numbers = {name.casefold() for name in found}, dict[str, int]()
    for name in sorted(set(names) - found.keys(), key=lambda x: (safe_part(x) != x, x)):
        key = stem = safe_part(name)
        while key.casefold() in taken:
            numbers[stem] = numbers.get(stem, 1) + 1
            key = f"{stem}_{numbers[stem]}"
        found[name] = key
        taken.add(key.casefold())
    return found
