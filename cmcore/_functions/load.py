"""Opens a saved accumulator of any kind."""

from __future__ import annotations

from typing import TypeAlias, get_args

from cmcore._accumulators.boxes import BoxConfusionMatrix
from cmcore._accumulators.matrix import ConfusionMatrix
from cmcore._accumulators.multilabel import MultilabelConfusionMatrix
from cmcore._accumulators.spans import SpanConfusionMatrix
from cmcore._accumulators.sweep import ThresholdSweep
from cmcore._accumulators.top_k import TopK
from cmcore._counting.holder import Holder
from cmcore._io import stored
from cmcore._model.arrays import Device
from cmcore._model.kinds import Kind
from cmcore._model.options import FilePath, Framework
from cmcore._model.public_paths import exported_from

AnyAccumulator: TypeAlias = (
    ConfusionMatrix
    | MultilabelConfusionMatrix
    | ThresholdSweep
    | TopK
    | BoxConfusionMatrix
    | SpanConfusionMatrix
)
_CLASSES: dict[Kind, type[AnyAccumulator]] = {kind._kind: kind for kind in get_args(AnyAccumulator)}


@exported_from("cmcore")
def load(
    path: FilePath, *, framework: Framework | None = None, device: Device = None
) -> AnyAccumulator:
    """The accumulator that `save` wrote to `path`. `ConfusionMatrix.load` insists on its kind.

    Without `framework`, the counts are read with NumPy, and move to wherever the next batch is.
    """
    tally = stored.load(path)
    return _CLASSES[tally.spec.kind]._over(Holder.of(tally, framework, device))
