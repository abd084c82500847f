"""A read that a loop repeats takes a shorter way, and must give what the first would."""

import math

import numpy as np
import pytest

from cmcore import (
    ConfusionMatrix,
    InvalidLabelError,
    MultilabelConfusionMatrix,
    ThresholdSweep,
    TopK,
)
from cmcore.metrics._define import DEFINITIONS

pytestmark = pytest.mark.filterwarnings("ignore::cmcore.CmcoreWarning")
KINDS = {
    "matrix": lambda: ConfusionMatrix(4, ignore_index=2, rows="true"),
    "weighted": lambda: ConfusionMatrix(4, weighted=True),
    "groups": lambda: ConfusionMatrix(4, groups=2, store="classwise"),
    "multilabel": lambda: MultilabelConfusionMatrix(4, threshold=0.5),
    "sweep": lambda: ThresholdSweep(5, 4),
    "top-k": lambda: TopK(4, 2),
}
READS = [
    (name, options)
    for name in DEFINITIONS
    for options in (
        {},
        {"zero_division": math.nan, "by_group": True},
        {"average": "macro"},
        {"average": "macro", "zero_division": math.nan, "exclude": 1},
        {"average": "weighted", "zero_division": 1},
        {"average": "micro"},
        {"k": 1},
    )
]


def plain(figure):
    return type(figure), figure.dtype, str(np.asarray(figure).tolist())


@pytest.mark.parametrize("kind", KINDS)
def test_every_metric_of_every_kind(kind):
    rng, cm, compared = np.random.default_rng(0), KINDS[kind](), set()
    for step in range(4):  # the first few leave classes out, and so divide by zero
        targets = rng.integers(step + 1, size=3)
        others = {"group": [0, step % 2, 0]} if cm.groups else {}
        cm.update(
            rng.random((3, 4)), np.eye(4)[targets] if kind == "multilabel" else targets, **others
        )
        for name, options in READS:
            beta = [2] if name == "fbeta" else []
            try:
                first = getattr(cm.copy(), name)(*beta, **options)
            except (TypeError, ValueError, AttributeError):  # not a read of this kind
                continue
            assert plain(getattr(cm, name)(*beta, **options)) == plain(first), (name, options)
            compared.add(name)
    assert compared >= ({"accuracy"} if kind == "top-k" else {"accuracy", "f1", "precision"})


def test_resets_loads_and_other_batches_are_seen(backend):
    def accuracies(cm):
        return {float(cm.accuracy()) for _ in range(3)}

    cm = backend.update(ConfusionMatrix(2), [0, 1], [0, 0])
    saved = cm.state_dict()
    assert accuracies(cm) == {0.5}
    assert backend.owns(cm.accuracy())
    assert accuracies(backend.update(cm, [1, 1], [1, 1])) == {0.75}
    cm.reset()
    assert accuracies(cm) == {0}
    assert accuracies(backend.update(cm, [1, 1], [1, 1])) == {1}
    cm.load_state_dict(saved)
    assert accuracies(cm) == {0.5}
    assert accuracies(backend.update(cm, [1] * 6, [1] * 6)) == {0.875}


def test_invalid_samples_that_came_with_a_checkpoint_still_raise(backend):
    spoilt = ConfusionMatrix(2, on_invalid="skip")
    spoilt.update([0], [7])
    cm = backend.update(ConfusionMatrix(2), [0], [0])
    assert cm.accuracy() == cm.accuracy() == cm.accuracy()
    cm.load_state_dict(spoilt.state_dict())
    cm.update(backend([0]), backend([0]))
    with pytest.raises(InvalidLabelError):
        cm.accuracy()
