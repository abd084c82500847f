"""One rank of a job on loopback: `python -m tests.integrations.ranks JOB RANK RANKS PORT`."""

import contextlib
import datetime
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import cmcore
from cmcore import ConfusionMatrix, InvalidLabelError, MultilabelConfusionMatrix, ThresholdSweep
from cmcore import functional as F
from tests import oracle, processes
from tests.counting import pairs

PREDS, TARGETS = oracle.labels(499, 4)
EXPECTED = oracle.count(PREDS, TARGETS, 4)[0]


def launch(job, ranks):
    port = processes.free_port()
    commands = [("-m", __name__, job, rank, ranks, port) for rank in range(ranks)]
    return [output.split()[-1] for output in processes.run_together(commands)]


def check_all_reduce(rank, ranks, native, compiled_update, framework):
    cm = ConfusionMatrix(4, rows="true" if rank else "pred", ignore_index=9)
    cm.update(native(PREDS[rank::ranks]), native(TARGETS[rank::ranks]))
    cm.update([0], [9])
    own, summed = cm.total, cm.all_reduce()
    assert (summed.to_numpy("pred").tolist(), summed.ignored) == (EXPECTED, ranks)
    assert (cm.total, summed.rows, type(summed.tp)) == (own, cm.rows, type(cm.tp))

    for again in (summed, summed.copy(), summed.all_reduce(), summed.to("numpy")):
        assert again.all_reduce() == summed
    assert (summed + cm.all_reduce()).all_reduce().total == 2 * 499
    mixed, grown = summed + cm, summed.copy()
    grown.update([0], [0])
    for changed in (mixed, grown):
        with pytest.raises(ValueError, match="came from all_reduce"):
            changed.all_reduce()
    grown.reset()
    grown.update([0], [0])
    assert grown.all_reduce().total == ranks

    only_last = ConfusionMatrix(4)
    if rank == ranks - 1:
        only_last.update(native(PREDS), native(TARGETS))
    assert only_last.all_reduce().to_numpy().tolist() == EXPECTED

    kept, own = ConfusionMatrix(4, store="sparse", keep_samples=True), np.arange(499)[rank::ranks]
    if rank:  # the first has no batch
        kept.update(native(PREDS[own]), native(TARGETS[own]), ids=[f"é{i}" for i in own])
    others = np.flatnonzero(np.arange(499) % ranks)
    whole = ConfusionMatrix.from_data(
        preds=PREDS[others], targets=TARGETS[others], ids=[f"é{i}" for i in others]
    )
    assert kept.all_reduce() == whole == kept.all_reduce().all_reduce()
    assert cmcore.compare(kept.all_reduce(), whole, ["accuracy"], draws=2).to_dict()["broken"] == 0

    for stores in (("dense", "sparse"), ("dense", "classwise"), ("classwise", "sparse")):
        mixed = ConfusionMatrix(4, store=stores[rank > 0])
        mixed.update(native(PREDS[rank::ranks]), native(TARGETS[rank::ranks]))
        assert mixed.all_reduce() == ConfusionMatrix.from_matrix(EXPECTED, rows="pred")
    by_site = MultilabelConfusionMatrix(2, groups="auto")
    if rank:
        by_site.update(native([[1, 0]] * 2), native([[1, 1]] * 2), group=["all", f"site {rank}"])
    assert by_site.all_reduce().groups == ["all", *(f"site {x}" for x in range(1, ranks))]
    assert by_site.all_reduce().group("all").tp.tolist() == [ranks - 1, 0]

    large = ConfusionMatrix.from_matrix([[2**60 + 1]], rows="pred", framework=framework)
    assert large.all_reduce().total == ranks * (2**60 + 1)

    tags, sweep = MultilabelConfusionMatrix(2, weighted=True), ThresholdSweep(3)
    tags.update([[1, 0]], [[1, 1]], weights=[0.1])
    sweep.update([rank / ranks], [1])
    assert tags.all_reduce().tp.tolist() == pytest.approx([0.1 * ranks, 0], rel=1e-12)
    assert sweep.all_reduce().tp.tolist() == [ranks, 1, 0]

    spans, top = cmcore.SpanConfusionMatrix(["PER"]), cmcore.TopK(2, 1)
    spans.update([["B-PER", "O"]], [["B-PER", "I-PER" if rank else "O"]])
    top.update(native([[0.9, 0.1]]), native([int(rank > 0)]))
    assert spans.all_reduce().matrix.tolist() == [[1, ranks - 1], [ranks - 1, 0]]
    assert float(top.all_reduce().accuracy()) == pytest.approx(1 / ranks)

    state = compiled_update(
        F.empty(4, framework=framework), native([0]), native([77 * (rank == 1)])
    )
    with pytest.raises(InvalidLabelError, match="1 invalid target, such as 77"):
        ConfusionMatrix.from_state(state).all_reduce()
    with pytest.raises(InvalidLabelError, match="such as 77"):
        ConfusionMatrix.from_state(state).copy(on_invalid="raise" if rank else "skip").all_reduce()
    for name, (a, b, _) in pairs.combinable(framework=framework).items():
        mine, expected = b if rank else a, sum([b] * (ranks - 1), start=a)
        assert (mine.all_reduce(), mine.all_reduce().invalid) == (expected, expected.invalid), name
    for a, b in pairs.clashing(framework=framework).values():
        with pytest.raises(ValueError, match="differ from rank 0"):
            (b if rank else a).all_reduce()
    for odd in (ConfusionMatrix(4 + rank), ConfusionMatrix(labels=["a", str(rank)])):
        with pytest.raises(ValueError, match="differ from rank 0"):
            odd.all_reduce()


def join_gloo(rank, ranks, port):
    import socket

    import torch.distributed as dist

    # The store would listen on every interface unless it is handed a socket.
    listener = socket.create_server(("127.0.0.1", port)).detach() if rank == 0 else None
    timeout = datetime.timedelta(seconds=200)
    store = dist.TCPStore("127.0.0.1", port, ranks, rank == 0, timeout, master_listen_fd=listener)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks, timeout=timeout)


def gloo(rank, ranks, port):
    import torch
    import torch.distributed as dist

    from cmcore.integrations.torch import EvalSampler, MetricModule

    join_gloo(rank, ranks, port)
    update = torch.compile(F.update, fullgraph=True, backend="eager")
    check_all_reduce(rank, ranks, torch.as_tensor, update, "torch")

    pair = dist.new_group([0, 2])
    if rank != 1:
        assert ConfusionMatrix.from_matrix([[rank + 1]], rows="pred").all_reduce(pair).total == 4
    state = F.all_reduce(F.update(F.empty(4, framework="torch"), [0], [1]))
    assert ConfusionMatrix.from_state(state).total == ranks

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.counts = torch.nn.BatchNorm1d(1), MetricModule(ConfusionMatrix(4))

        def forward(self, preds, targets):
            self.counts(preds, targets)
            return self.norm(preds[:, None].float()).sum()

    model = torch.nn.parallel.DistributedDataParallel(Model())
    dataset = torch.utils.data.TensorDataset(torch.as_tensor(PREDS), torch.as_tensor(TARGETS))
    for batch in torch.utils.data.DataLoader(dataset, 50, sampler=EvalSampler(dataset)):
        model(*batch).backward()  # each step broadcasts rank 0's buffers
    summed = model.module.counts.all_reduce()
    assert (summed.total, summed.to_numpy().tolist()) == (499, EXPECTED)

    kept = ConfusionMatrix(4, keep_samples=True)
    for batch in torch.utils.data.DataLoader(dataset, 50, sampler=EvalSampler(dataset)):
        kept.update(*batch)
    behind = np.flatnonzero((PREDS == 1) & (TARGETS == 1)).tolist()
    assert sorted(kept.all_reduce().examples(true=1, predicted=1, n=None)) == behind
    dist.destroy_process_group()


def resume(rank, ranks, port):
    """Rank 0 is always right, and the others always wrong."""
    import torch.distributed as dist

    from cmcore.integrations.torch import MetricModule

    def module(persistent, checkpoint=None, **options):
        made = MetricModule(ConfusionMatrix(2, **options), ["accuracy"], persistent)
        if checkpoint is None:
            made.update([0] * 6, [int(rank > 0)] * 6)
        else:
            made.load_state_dict(checkpoint)
        return made

    def of_rank_0(checkpoint):
        dist.broadcast_object_list(shared := [checkpoint])
        return shared[0]

    alone = MetricModule(ConfusionMatrix(2), persistent=True)
    alone.update([0, 0], [0, 1])
    whole = alone.state_dict()
    loaded_early, added_to = module(True, whole), module(True, whole)
    added_to.update([0], [0])
    join_gloo(rank, ranks, port)
    for resumed in (loaded_early, module(True, whole)):
        assert resumed.all_reduce() == alone.cm
    with pytest.raises(RuntimeError, match="before init") if rank else contextlib.nullcontext():
        added_to.update([0], [0])

    for options in ({}, {"store": "sparse"}):
        summed = of_rank_0(module("sum", **options).state_dict())
        resumed = module("sum", summed, **options)
        resumed.update([0], [0])
        assert resumed.compute() == {"accuracy": (6 + ranks) / (7 * ranks)}

        own = module(True, **options).state_dict()
        assert module(True, own, **options).compute() == {"accuracy": 1 / ranks}
        first = of_rank_0(own)
        with (
            pytest.raises(RuntimeError, match="only the counts of rank 0")
            if rank
            else contextlib.nullcontext()
        ):
            module(True, first, **options)
    assert module(False, first).cm.total == (0 if rank else 6)
    unsaid = module(True, {"cm": module(True).cm.state_dict()})
    with pytest.raises(RuntimeError, match="which rank"):
        unsaid.compute()
    assert unsaid.cm.all_reduce().total == 6 * ranks
    (emptied := module(True)).reset()
    assert module(True, of_rank_0(emptied.state_dict())).all_reduce().total == 0

    dist.destroy_process_group()
    assert module(True, summed).compute() == {"accuracy": 1 / ranks}
    with pytest.raises(RuntimeError, match="this is rank 0 of 1"):
        module(True, own)


def jax_processes(rank, ranks, port):
    import jax

    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        ranks,
        rank,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    check_all_reduce(rank, ranks, jax.numpy.asarray, jax.jit(F.update), "jax")

    sharding = jax.NamedSharding(jax.make_mesh((jax.device_count(),), ("batch",)), jax.P("batch"))
    cm = ConfusionMatrix(4)
    for _ in range(2):
        local = (np.split(x[:496], ranks)[rank] for x in (PREDS, TARGETS))
        cm.update(*(jax.make_array_from_process_local_data(sharding, x) for x in local))
    expected = 2 * np.array(oracle.count(PREDS[:496], TARGETS[:496], 4)[0])
    assert np.array_equal(cm.to_numpy(), expected)
    assert np.array_equal(cm.all_reduce().to_numpy(), expected), "global counts are not added again"
    assert float(cm.accuracy()) == pytest.approx(expected.trace() / expected.sum())


def lightning_validation(rank, ranks, port):
    import os

    import lightning
    import torch

    from tests import manual
    from tests.integrations import lightning_runs

    join_gloo(rank, ranks, port)
    os.environ.update(LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    lightning_runs.check_validation(ranks)
    with tempfile.TemporaryDirectory() as own:
        torch.distributed.broadcast_object_list(folders := [own])
        lightning_runs.check_resumes(rank, ranks, Path(folders[0]))
        torch.distributed.barrier()

    dataset = torch.utils.data.TensorDataset(torch.eye(10)[PREDS], torch.as_tensor(TARGETS))
    names = manual.run_section(manual.released("recipes")[-1], "Lightning", {})
    module = names["Classifier"](torch.nn.Linear(10, 10), dataset)
    module.model.load_state_dict({"weight": torch.eye(10), "bias": torch.zeros(10)})
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    options = {"accelerator": "cpu", "devices": ranks, "strategy": "ddp", **quiet}
    trainer, accuracy = lightning.Trainer(max_steps=3, **options), np.mean(PREDS == TARGETS)
    for _ in range(2):
        [logged] = trainer.validate(module, verbose=False)
        assert logged["val/accuracy"] == pytest.approx(accuracy)

    trainer.fit(module, torch.utils.data.DataLoader(dataset, 20))
    assert 0.5 < trainer.callback_metrics["accuracy"] <= 1
    module.train_metric.update([0], [rank])  # as in the middle of an epoch
    before, path = module.train_metric.all_reduce(), Path(tempfile.gettempdir(), f"{port}.ckpt")
    trainer.save_checkpoint(path)
    module.train_metric.reset()
    lightning.Trainer(**options).validate(module, ckpt_path=path, verbose=False)
    assert module.train_metric.all_reduce() == before
    assert before.total >= ranks
    if rank == 0:
        path.unlink()

    given = {"model": module.model, "dataset": dataset, "device": "cpu"}
    total = manual.run_section("recipes", "DistributedDataParallel", given)["total"]
    assert total.to_numpy()[:4, :4].tolist() == EXPECTED


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
    print("done")
