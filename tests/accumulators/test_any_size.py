"""Large matrices are read in chunks, which must give what small ones do, in little memory."""

import contextlib
import io
import tracemalloc

import numpy as np
import pytest

import cmcore
from cmcore import ConfusionMatrix, Outcomes, metrics
from cmcore._core import limits
from tests import oracle

SIZE = 1100
PREDS, TARGETS = oracle.labels(40_000, SIZE)


@pytest.mark.parametrize("weighted", [False, True])
def test_chunks_give_what_the_whole_matrix_does(framework, weighted, monkeypatch):
    weights = {"weights": np.arange(40_000) % 5 / 4} if weighted else {}
    cm = framework.update(
        ConfusionMatrix(SIZE, rows="true", weighted=weighted), PREDS, TARGETS, **weights
    )
    costs = np.random.default_rng(0).random((SIZE, SIZE))
    calls = [("kappa", "linear"), ("kappa", "quadratic"), ("expected_cost", costs)]
    calls += [
        (name,)
        for name in ("cramers_v", "normalized_mutual_information", "adjusted_rand", "precision")
    ]
    found = [getattr(cm, name)(*given) for name, *given in calls]
    monkeypatch.setattr(limits, "LARGE_MATRIX", SIZE**2)
    whole = Outcomes.from_matrix(cm.to_numpy(), rows="true")
    for value, (name, *given) in zip(found, calls, strict=True):
        framework.close(value, getattr(metrics, name)(whole, *given))


def peak_of(call):
    tracemalloc.start()
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_reads_cost_a_fraction_of_the_matrix(tmp_path):
    cm, path = ConfusionMatrix(5000), tmp_path / "counts.cmcore"
    cm.update(*oracle.labels(30_000, 5000))
    matrix = 8 * 5000**2
    lean = [
        cm.summary,
        cm.mutual_information,
        cm.cramers_v,
        cm.adjusted_rand,
        cm.most_confused,
        cm.state_dict,
    ]
    lean += [lambda: cm == cm, lambda: cm.save(path), lambda: cm.kappa("linear")]
    lean += [lambda: cm.interval("adjusted_rand", draws=9), lambda: cm.interval("kappa")]
    for call in lean:
        assert peak_of(call) < matrix / 4, call
    for call in (cm.copy, lambda: cm + cm, lambda: cmcore.load(path)):
        assert matrix < peak_of(call) < 1.25 * matrix, call


def test_a_summary_is_the_shortened_report(capsys):
    cm = ConfusionMatrix(SIZE, store="classwise")
    cm.update(PREDS, TARGETS)
    for sort_by in (None, "recall", "support"):
        cm.summary(sort_by=sort_by)
        assert capsys.readouterr().out == f"{cm.report(sort_by=sort_by)!r}\n"


@pytest.mark.parametrize("kernel", ["auto", "portable"])
def test_new_batch_sizes_share_one_table(kernel, monkeypatch):
    monkeypatch.setenv("CMCORE_KERNEL", kernel)
    cm, labels = ConfusionMatrix(labels=range(0, 300_000, 3), store="classwise"), np.zeros(99, int)
    cm.update(labels, labels)
    assert peak_of(lambda: cm.update(labels[:5], labels[:5])) < 100_000


def test_from_data_chooses_the_store_and_merge_joins_both():
    sparse = ConfusionMatrix.from_data(preds=np.arange(10_000) // 2, targets=np.arange(10_000) // 2)
    dense = ConfusionMatrix.from_data(preds=[0, 7000], targets=[0, 0])
    merged = cmcore.merge([dense, sparse])
    assert [x._spec.is_sparse for x in (dense, sparse, merged)] == [False, True, True]
    assert (merged.tp[0], merged.most_confused()) == (3, [(0, 7000, 1)])


def test_two_thousand_groups_of_a_thousand_classes():
    preds, targets = oracle.labels((2000, 20), 1000)
    cm = ConfusionMatrix(1000, groups=2000, store="sparse")
    cm.update(preds, targets, group=np.arange(2000))
    low, high = cm.interval("accuracy", over="groups", draws=200)
    assert low < (preds == targets).mean() < high < low + 0.02
    assert np.array_equal(cm.accuracy(by_group=True), (preds == targets).mean(1))


def test_plots_of_a_sparse_matrix(tmp_path):
    pictures = []
    for store in ("dense", "sparse"):
        cm = ConfusionMatrix(SIZE, store=store)
        cm.update(PREDS, TARGETS)
        shown = [{"top": 5, "order": "cluster", "margins": True}, {"normalize": "true"}]
        pictures.append(
            [cm.plot(path=tmp_path / "a.png", **x).images[0].get_array() for x in shown]
        )
    assert all(map(np.array_equal, *pictures))
    assert pictures[0][1].shape == (550, 550)
