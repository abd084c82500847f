"""Bootstraps of many groups or cells take other ways, which must give the same intervals."""

import numpy as np
import pytest

import cmcore
from cmcore import ConfusionMatrix
from cmcore._core import limits

METRICS = ["f1", "mcc", "adjusted_rand"]


def models(store="sparse"):
    rng, found = np.random.default_rng(0), []
    targets, group = rng.integers(30, size=3000), rng.integers(1, 200, size=3000)
    for right in (0.6, 0.62):
        preds = np.where(
            rng.random(3000) < right + group / 1000, targets, rng.integers(30, size=3000)
        )
        found.append(ConfusionMatrix(30, groups=200, store=store, keep_samples=True))
        found[-1].update(preds, targets, group=group)
    return found


def figures(over, metrics):
    found = cmcore.compare(*models(), metrics, over=over, draws=2000).to_dict()
    found |= models()[0].report(metrics, intervals=True, over=over, average="macro").to_dict()
    return {key: x for key, x in found.items() if not key.rpartition("/")[2].isdigit()}


@pytest.mark.parametrize("metrics", [METRICS[:2], METRICS[2:]])
@pytest.mark.parametrize("over", ["samples", "groups"])
@pytest.mark.parametrize("most_dense", [0, 2**16])
def test_the_same_intervals(over, metrics, most_dense, monkeypatch):
    usual = figures(over, metrics)
    monkeypatch.setattr(limits, "MANY_UNITS", 9)
    monkeypatch.setattr(limits, "DENSE_MARGINS", most_dense)
    found = figures(over, metrics)
    for key in (key for key in usual if not key.startswith("p/")):
        assert found[key] == pytest.approx(usual[key], abs=0.005), key
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert figures(over, metrics) == found


@pytest.mark.parametrize("over", ["samples", "groups"])
def test_a_reports_shared_draws_are_each_intervals_own(over):
    cm = models()[0]
    report = cm.report(["f1", "recall"], intervals=True, over=over).to_dict()
    for name, average in (("f1", "macro"), ("recall", "weighted")):
        ends = report[f"{name}_low/{average}"], report[f"{name}_high/{average}"]
        assert ends == cm.interval(name, average=average, over=over)
