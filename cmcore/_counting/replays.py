"""The reads that a holder has seen more than once."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeAlias

from cmcore._model.arrays import Array, HostArray
from cmcore._model.cells import Cells, DenseCells
from cmcore._model.replay import Replay, replay_of
from cmcore._model.spec import BAD_TARGET, SPARE, Spec

Read: TypeAlias = Callable[[Spec, Cells], Array]
_MOST_READS = 256
_MOST_CELLS = 2**16  # a replay keeps all its temporaries, and saves only Python's time


class Replays:
    def __init__(self) -> None:
        self._seen: set[Hashable] = set()
        self._replays: dict[Hashable, Replay | None] = {}

    def figure(self, key: Hashable, read: Read, spec: Spec, counts: HostArray) -> Array | None:
        """None where the read must be made in full: the first time, and after invalid samples."""
        end = spec.cells
        if spec.on_invalid == "raise" and any(counts[end + BAD_TARGET : end + SPARE].tolist()):
            return None
        cells = counts[:end].reshape(spec.shape)
        if key not in self._replays:
            if end > _MOST_CELLS or len(self._seen) > _MOST_READS:
                return None
            if key not in self._seen:
                self._seen.add(key)
                return None
            self._replays[key] = replay_of(lambda x: read(spec, DenseCells(x)), cells)
        replay = self._replays[key]
        return None if replay is None else replay(cells)
