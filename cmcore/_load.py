"""Opens a saved accumulator of any kind."""

from __future__ import annotations

import os
from typing import Any

from cmcore import _storage
from cmcore._adapter import Framework
from cmcore._arrays import Device
from cmcore._matrix import ConfusionMatrix
from cmcore._multilabel import MultilabelConfusionMatrix
from cmcore._sweep import ThresholdSweep
from cmcore_backends import adapter_named

_KINDS = {kind._kind: kind for kind in (ConfusionMatrix, MultilabelConfusionMatrix, ThresholdSweep)}


def load(
    path: str | os.PathLike[str], *, framework: Framework | None = None, device: Device = None
) -> Any:
    """The accumulator that `save` wrote to `path`.

    Without `framework`, the counts are read with NumPy, and move to wherever the next batch is.
    """
    adapter = adapter_named(framework or "numpy")
    tally = _storage.load(path)
    state = adapter.upload(tally, adapter.find_device(device))
    return _KINDS[tally.spec.kind]._around(state, is_placed=framework is not None)
