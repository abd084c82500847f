import numpy as np
import pytest
import torch

from cmcore import ConfusionMatrix, metrics
from cmcore import functional as F
from cmcore_backends.torch_adapter import counters
from tests import oracle, processes
from tests.backends.set_ups import SET_UPS

PREDS, TARGETS = map(torch.from_numpy, oracle.labels(200, 5))
EXPECTED = oracle.count(PREDS, TARGETS, 5)[0]
SCORES = torch.eye(5)[PREDS]


@pytest.fixture(params=["auto", "portable"])
def either_path(request, monkeypatch):
    monkeypatch.setenv("CMCORE_KERNEL", request.param)


@pytest.mark.parametrize("name", SET_UPS)
def test_nothing_leaves_the_meta_device(name):
    """A meta tensor has no values, so any synchronisation or host copy would raise."""
    make, preds, targets, others = SET_UPS[name]

    def meta(x):
        return torch.as_tensor(np.array(x)).to("meta")

    cm = make()
    cm.update(meta(preds), meta(targets), **{key: meta(x) for key, x in others.items()})
    cm.update(meta(preds), targets, **others)
    cm.reset()
    assert (cm + cm).recall(average="macro").is_meta
    assert cm.support.is_meta
    described = {
        "sweep": "4 classes, 9 thresholds",
        "softmax": "4 classes, 9 thresholds",
        "two columns": "binary, positive class 0, 9 thresholds",
        "multilabel sweep": "4 labels, 9 thresholds",
        "top-k": "4 classes, k up to 2",
    }.get(name, "counts not readable here")
    assert repr(cm) == f"<{type(cm).__name__}: {described}>"


def test_another_device_is_refused():
    cm = ConfusionMatrix(5, framework="torch")
    with pytest.raises(ValueError, match=r"on meta.* on cpu.*cm\.to\('torch', 'meta'\)"):
        cm.update(PREDS.to("meta"), TARGETS)
    with pytest.raises(ValueError, match=r"targets is a torch array on meta.*numpy"):
        ConfusionMatrix(5).update(PREDS.numpy(), TARGETS.to("meta"))


@pytest.mark.parametrize("copies", [2, 7, 200])
def test_spreading_contention_keeps_the_counts(monkeypatch, copies):
    monkeypatch.setenv("CMCORE_KERNEL", "portable")
    monkeypatch.setattr(counters, "_copies", lambda counts, index: copies)
    cm, weights = ConfusionMatrix(5, weighted=True), torch.arange(200) / 4
    cm.update(PREDS, TARGETS, weights=weights)
    assert cm.to_numpy().tolist() == oracle.count(PREDS, TARGETS, 5, weights=weights)[0]


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("either_path", "deterministic")
def test_modes():
    cm = ConfusionMatrix(5)
    with torch.inference_mode():
        cm.update(SCORES, TARGETS)
    cm.update(SCORES, TARGETS)
    cm.reset()
    with torch.autocast("cpu", torch.bfloat16):
        for _ in range(30):
            cm.update(SCORES.clone().requires_grad_() @ torch.eye(5), TARGETS)
        accuracy = cm.accuracy()
    assert np.array_equal(cm.to_numpy(), 30 * np.array(EXPECTED))
    assert accuracy.item() == (PREDS == TARGETS).double().mean().item()
    assert not cm.matrix.requires_grad


@pytest.mark.usefixtures("either_path")
def test_unusual_tensors():
    class Subclass(torch.Tensor):
        pass

    negated = torch.complex(SCORES, -SCORES).conj().imag
    for scores in (torch.nn.Parameter(SCORES), SCORES.as_subclass(Subclass), negated):
        cm = ConfusionMatrix(5)
        cm.update(scores, TARGETS)
        assert cm.to_numpy().tolist() == EXPECTED
    cm.update(SCORES.to(torch.float8_e4m3fn), TARGETS[:1].expand(200))
    assert cm.total == 400
    with pytest.raises(TypeError, match="sparse"):
        cm.update(SCORES.to_sparse(), TARGETS)


@pytest.mark.slow
def test_inductor_with_changing_batch_sizes():
    torch.compiler.reset()

    @torch.compile(fullgraph=True, dynamic=True)
    def step(state, scores, targets):
        state = F.update(state, scores, targets)
        return state, metrics.accuracy(F.outcomes(state))

    state = F.empty(5, framework="torch")
    state, _ = step(state, SCORES[:90].clone(), TARGETS[:90].clone())
    with torch.compiler.set_stance("fail_on_recompile"):
        state, accuracy = step(state, SCORES[90:].clone(), TARGETS[90:].clone())
    assert ConfusionMatrix.from_state(state).to_numpy().tolist() == EXPECTED
    assert accuracy.item() == pytest.approx((PREDS == TARGETS).double().mean().item())


@pytest.mark.slow
def test_a_symbolic_zero_division_may_become_nan():
    torch.compiler.reset()

    @torch.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    def recall(state, undefined):
        return metrics.recall(F.outcomes(state), average="macro", zero_division=undefined)

    batch = torch.tensor([0, 1, 1, 2]), torch.tensor([0, 0, 1, 1])
    state = F.update(F.empty(3, framework="torch"), *batch)
    for undefined, expected in [(0.0, 1 / 3), (1.0, 2 / 3), (float("nan"), 0.5), (5.0, 2)]:
        assert recall(state, undefined).item() == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", SET_UPS)
def test_every_kind_of_count_compiles_with_symbolic_sizes(name):
    make, preds, targets, others = SET_UPS[name]
    others = {key: torch.tensor(x) for key, x in others.items()}
    batch = torch.tensor(preds), torch.tensor(targets)
    expected = make()
    expected.update(*batch, **others)

    torch.compiler.reset()
    step = torch.compile(F.update, fullgraph=True, dynamic=True, backend="aot_eager")
    state = step(make().to("torch").to_state(), *batch, **others)
    assert type(expected).from_state(state) == expected


@pytest.mark.slow
@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize(
    "values",
    [
        [70, -5, 2**40],
        *(pytest.param(x, marks=pytest.mark.exhaustive) for x in ([2, 3, 4], [2.5, 0.5, 1.5])),
    ],
    ids=str,
)
def test_one_compiled_step_serves_classes_in_any_order(values, dynamic):
    torch.compiler.reset()

    @torch.compile(fullgraph=True, dynamic=dynamic, backend="aot_eager")
    def step(state, preds, targets):
        state = F.update(state, preds, targets)
        return state, metrics.recall(F.outcomes(state), average="macro")

    preds, targets = (torch.tensor(values)[x] for x in ([0, 1, 1, 2, 2, 2], [0, 0, 1, 1, 1, 2]))
    for turn in range(3):
        options = {"labels": values[turn:] + values[:turn], "ignore_index": values[turn]}
        expected = ConfusionMatrix(**options)
        expected.update(preds, targets)
        state, recall = step(F.empty(**options, framework="torch"), preds, targets)
        assert ConfusionMatrix.from_state(state) == expected
        assert recall.item() == pytest.approx(expected.recall(average="macro").item())


def test_compiling_is_the_first_thing_a_program_does():
    code = """if True:
        import cmcore, torch
        cm = cmcore.ConfusionMatrix(3)
        step = torch.compile(lambda p, t: cm.update(p, t), fullgraph=True, backend="eager")
        for _ in range(3):
            step(torch.eye(3), torch.tensor([0, 1, 1]))
        print(cm.to_numpy().tolist())
    """
    assert processes.run("-c", code).strip() == "[[3, 0, 0], [0, 3, 0], [0, 3, 0]]"
