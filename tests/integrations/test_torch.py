import copy
import functools
import pickle

import numpy as np
import pytest
import torch

import cmcore
from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore.integrations.torch import EvalSampler, MetricModule
from tests.gpu.stand_in import play_accelerator


@pytest.mark.parametrize("size", [499, 2, 0])
def test_sampler_gives_each_sample_once(size):
    samplers = [EvalSampler(range(size), 3, rank) for rank in range(3)]
    assert [index for sampler in samplers for index in sampler] == list(range(size))
    assert max(map(len, samplers)) - min(map(len, samplers)) <= 1
    assert sum(map(len, samplers)) == size
    assert list(EvalSampler(range(size))) == list(range(size))


def model(**options):
    return torch.nn.ModuleDict(
        {"net": torch.nn.Linear(2, 2), "counts": MetricModule(ConfusionMatrix(2), **options)}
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


def scored(classes, seed, size=40):
    rng = np.random.default_rng(seed)
    return torch.tensor(rng.random((size, classes))), torch.tensor(rng.integers(classes, size=size))


def tagged(seed):
    return scored(4, seed)[0], scored(4, seed + 9)[0] > 0.5


def binary(seed):
    return scored(2, seed)[0][:, 0], scored(2, seed)[1]


def spanned(seed):
    return np.random.default_rng(seed).choice(["O", "B-X", "I-X"], (2, 5, 9)).tolist()


def boxed(seed):
    box = {"boxes": [[0, 0, 9, 9], [20, 20, 30, 30]], "labels": [0, 1]}
    return [box | {"labels": [0, seed], "scores": [0.9, 0.8]}], [box]


MACRO, MICRO = {"average": "macro"}, {"average": "micro"}
OF_MATRIX = {"accuracy": {}, "f1": MACRO}
OF_MATCHES = dict.fromkeys(("precision", "recall", "f1"), MICRO)
AREAS = ("roc_auc", "average_precision")
# name -> (make, a seed's batch, the default metrics with the options that they stand for)
KINDS = {
    "matrix": (lambda: ConfusionMatrix(5), functools.partial(scored, 5), OF_MATRIX),
    "many": (lambda: ConfusionMatrix(90), functools.partial(scored, 90), OF_MATRIX),
    "kept": (
        lambda: ConfusionMatrix(5, keep_samples=True),
        functools.partial(scored, 5),
        OF_MATRIX,
    ),
    "sparse": (
        lambda: ConfusionMatrix(90, store="sparse"),
        functools.partial(scored, 90),
        OF_MATRIX,
    ),
    "two": (
        lambda: ConfusionMatrix(2, threshold=0.5),
        binary,
        OF_MATRIX | {"f1": {"average": "binary"}},
    ),
    "multilabel": (
        lambda: cmcore.MultilabelConfusionMatrix(4, threshold=0.5),
        tagged,
        OF_MATRIX | {"accuracy": MACRO},
    ),
    "top-k": (lambda: cmcore.TopK(5, 2), functools.partial(scored, 5), {"top_2_accuracy": {}}),
    "sweep": (lambda: cmcore.ThresholdSweep("auto"), binary, {name: {} for name in AREAS}),
    "sweeps": (
        lambda: cmcore.ThresholdSweep("auto", 4, multilabel=True),
        tagged,
        dict.fromkeys(AREAS, MACRO),
    ),
    "spans": (lambda: cmcore.SpanConfusionMatrix(["X"]), spanned, OF_MATCHES),
    "boxes": (lambda: cmcore.BoxConfusionMatrix(2), boxed, OF_MATCHES),
}


@pytest.mark.parametrize("is_accelerated", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_call_gives_the_batchs_figures_and_compute_the_epochs(kind, is_accelerated, monkeypatch):
    make, batch, metrics = KINDS[kind]

    def figures(*seeds):
        cm = make()
        for seed in seeds:
            cm.update(*batch(seed))
        return {
            key: float(getattr(cm, key.removeprefix("top_2_"))(**x)) for key, x in metrics.items()
        }

    expected = [figures(0), figures(1), figures(0, 1)]
    if is_accelerated:
        play_accelerator("torch", monkeypatch)
    module = MetricModule(make())
    for seed in (0, 1):
        found = module(*batch(seed))
        assert all(x.shape == () and isinstance(x, torch.Tensor) for x in found.values())
        assert {name: float(x) for name, x in found.items()} == pytest.approx(expected[seed])
    for same in (module, pickle.loads(pickle.dumps(module)), copy.deepcopy(module)):
        assert same.compute() == pytest.approx(expected[2])
    module.reset()
    module.update(*batch(1))
    assert module.compute(prefix="val/") == pytest.approx(
        {f"val/{k}": x for k, x in expected[1].items()}
    )


@pytest.mark.parametrize(
    "kind", ["matrix", "many", "two", "multilabel", "top-k", "sweep", "sweeps"]
)
def test_a_call_never_waits_for_the_device(kind, monkeypatch):
    make, batch, metrics = KINDS[kind]
    module = MetricModule(make()).to("meta")
    monkeypatch.setattr("cmcore._engine.reads.is_readable", lambda state: True)  # as on CUDA
    figures = module(*(x.to("meta") for x in batch(0)))
    assert [x.is_meta for x in figures.values()] == [True] * len(metrics)


def test_metrics_of_ones_own_and_other_operands():
    def errors(outcomes):
        return outcomes.fn.sum() * 1.0

    metrics = {
        "weighted f1": functools.partial(cmcore.metrics.f1, average="weighted"),
        "errors": errors,
        "v": "cramers_v",
    }
    given = ConfusionMatrix(70, groups="auto", keep_samples=True)
    module, (scores, targets) = MetricModule(given, metrics), scored(70, 0)
    figures = module(scores, targets, group=targets % 2, ids=torch.arange(40), mask=targets > 9)
    expected = [module.cm.f1(average="weighted"), module.cm.fn.sum(), module.cm.cramers_v()]
    assert list(map(float, figures.values())) == pytest.approx(list(map(float, expected)))
    assert (module.cm.groups, given.total) == ([0, 1], 0)


def test_invalid_samples(monkeypatch):
    module, bad = MetricModule(ConfusionMatrix(3)), (torch.tensor([0, 1]), torch.tensor([0, 7]))
    with pytest.raises(InvalidLabelError):
        module(*bad)
    assert module.cm.total == 0
    play_accelerator("torch", monkeypatch)
    module = MetricModule(ConfusionMatrix(3))
    assert all(x.isnan() for x in module(*bad).values())
    assert module(bad[0], bad[0])["accuracy"] == 1
    with pytest.raises(InvalidLabelError, match="such as 7"):
        module.compute()


def test_what_cannot_be_logged_is_refused():
    for *arguments, words in (
        (cmcore.ThresholdSweep(), ["f1"], "needs one threshold"),
        (ConfusionMatrix(3), ["roc_auc"], "only a ThresholdSweep"),
        (cmcore.TopK(9), ["precision"], "top-k does not have"),
        (ConfusionMatrix(3), ["f1", "f1"], "one name"),
        (ConfusionMatrix(3), None, "all", "persistent"),
    ):
        with pytest.raises(ValueError, match=words):
            MetricModule(*arguments)
    with pytest.raises(TypeError, match="wraps an accumulator"):
        MetricModule(10)
    with pytest.raises(ValueError, match="must give one number"):
        MetricModule(ConfusionMatrix(3), [lambda outcomes: outcomes.tp])([0], [0])


def test_counts_follow_the_first_batch():
    """As under FSDP, which moves the parameters alone."""
    module = MetricModule(ConfusionMatrix(2))
    module.update(torch.zeros(3, 2, device="meta"), torch.zeros(3, dtype=int, device="meta"))
    assert module.cm.matrix.is_meta


@pytest.mark.parametrize("persistent", [True, "sum"])
def test_a_checkpoint_is_tensors_of_a_fixed_size(persistent, tmp_path, monkeypatch):
    import safetensors.torch
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict

    saved = model(persistent=persistent)
    saved.counts.update([1, 1, 0], [0, 1, 0])
    safetensors.torch.save_file({k: v.cpu() for k, v in saved.state_dict().items()}, tmp_path / "a")
    restored = model(persistent=persistent)
    restored.load_state_dict(safetensors.torch.load_file(tmp_path / "a"))
    assert restored.counts.cm == saved.counts.cm

    play_accelerator("torch", monkeypatch)
    saved.counts.update(torch.tensor([0]), torch.tensor([7]))  # which must not stop the saving
    checkpoint.save(get_model_state_dict(saved), checkpoint_id=tmp_path / "b", no_dist=True)
    state = get_model_state_dict(restored := model(persistent=persistent))
    checkpoint.load(state, checkpoint_id=tmp_path / "b", no_dist=True)
    set_model_state_dict(restored, state)
    assert restored.counts.cm.copy(on_invalid="skip").total == 3
    with pytest.raises(InvalidLabelError, match="such as 7"):
        restored.counts.compute()


def test_each_class_is_logged_on_request():
    cm = ConfusionMatrix(labels=["St. Bernard", "cat", "void"], ignore_index=2)
    batch, expected = ([0, 0, 1], [0, 1, 1]), {"recall/St_Bernard": 1, "recall/cat": 0.5}
    assert MetricModule(cm, ["recall"], average=None)(*batch) == expected
    by_class = functools.partial(cmcore.metrics.recall, average=None)
    module = MetricModule(cm, [by_class, "precision"])
    module.update(*batch)
    assert module.compute() == expected | {"precision": 0.75}


def test_box_ap_and_calibration_are_logged():
    module = MetricModule(cmcore.BoxConfusionMatrix(2, keep_samples=True), ["average_precision"])
    assert [float(module(*boxed(seed))["average_precision"]) for seed in (0, 1)] == [0.5, 1]
    assert module.compute()["average_precision"] == module.cm.average_precision(average="macro")
    with pytest.raises(ValueError, match="keep_samples=True"):
        MetricModule(cmcore.BoxConfusionMatrix(2), ["average_precision"])
    figures = MetricModule(cmcore.ThresholdSweep(), ["brier"])([0.2, 0.9], [0, 1])
    assert float(figures["brier"]) == pytest.approx(0.025, abs=1e-3)
