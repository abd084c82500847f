"""Opens a saved accumulator of any kind."""

from __future__ import annotations

from typing import TypeAlias, get_args

from cmcore._accumulators.matched import BoxConfusionMatrix, SpanConfusionMatrix
from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._accumulators.multilabel import MultilabelConfusionMatrix
from cmcore._accumulators.sweep import ThresholdSweep
from cmcore._accumulators.top_k import TopK
from cmcore._io import stored
from cmcore._model.arrays import Device
from cmcore._model.naming import exported_from
from cmcore._model.options import FilePath, Framework

AnyAccumulator: TypeAlias = (
    ConfusionMatrix
    | MultilabelConfusionMatrix
    | ThresholdSweep
    | TopK
    | BoxConfusionMatrix
    | SpanConfusionMatrix
)
_KINDS: dict[str, type[AnyAccumulator]] = {kind._kind: kind for kind in get_args(AnyAccumulator)}


@exported_from("cmcore")
def load(
    path: FilePath, *, framework: Framework | None = None, device: Device = None
) -> AnyAccumulator:
    """The accumulator that `save` wrote to `path`. `ConfusionMatrix.load` insists on its kind.

    Without `framework`, the counts are read with NumPy, and move to wherever the next batch is.
    """
    tally = stored.load(path)
    return _KINDS[tally.spec.kind]._of_stored(tally, framework, device)
