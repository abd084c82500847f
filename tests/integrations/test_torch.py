import copy

import pytest
import torch

from cmcore import ConfusionMatrix
from cmcore.integrations.torch import ConfusionMatrixModule, EvalSampler


@pytest.mark.parametrize("size", [499, 2, 0])
def test_sampler_gives_each_sample_once(size):
    samplers = [EvalSampler(range(size), 3, rank) for rank in range(3)]
    assert sorted(index for sampler in samplers for index in sampler) == list(range(size))
    assert sum(map(len, samplers)) == size
    assert list(EvalSampler(range(size))) == list(range(size))


def model(**options):
    return torch.nn.ModuleDict(
        {"net": torch.nn.Linear(2, 2), "counts": ConfusionMatrixModule(2, **options)}
    )


@pytest.mark.parametrize(
    "cast", [torch.nn.Module.half, lambda m: m.to(torch.bfloat16), lambda m: m.type(torch.float16)]
)
def test_casts_leave_the_counts(cast):
    parent = model()
    parent.counts.cm += ConfusionMatrix.from_matrix([[2**40 + 1, 0], [0, 0]], rows="pred")
    cast(parent).counts(torch.tensor([[1.0, 0.0]]).half(), torch.tensor([0]))
    assert parent.counts.cm.matrix.tolist() == [[2**40 + 2, 0], [0, 0]]


def test_module_follows_its_parent():
    parent = model().to("meta")
    parent.counts.update(torch.zeros(3, 2, device="meta"), [0, 1, 1])
    assert parent.counts.cm.matrix.is_meta
    assert parent.to_empty(device="cpu").counts.cm.total == 0


def test_checkpoints_hold_counts_only_on_request():
    assert list(model().state_dict()) == ["net.weight", "net.bias"]
    saved, restored = model(persistent=True), model(persistent=True)
    saved.counts.update([1], [0])
    restored.load_state_dict(saved.state_dict())
    assert restored.counts.cm == saved.counts.cm == copy.deepcopy(saved).counts.cm
    assert restored.counts.cm.total == 1
    with pytest.raises(RuntimeError, match=r"counts\.cm"):
        restored.load_state_dict(model().state_dict())
