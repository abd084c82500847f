"""A metric means the same as a name, a function or a partial, and only ours are taken for ours."""

import functools

import numpy as np
import pytest

from cmcore import ConfusionMatrix, ThresholdSweep, metrics

TEST = ConfusionMatrix.from_matrix([[38, 2], [0, 20]], rows="true")
COSTS = [[0, 5], [1, 0]]


@functools.wraps(metrics.f1)
def always_100(outcomes, **options):
    return 100.0


@pytest.fixture
def sweep():
    sweep = ThresholdSweep([0.0, 0.3, 0.38, 0.9])
    sweep.update([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])
    return sweep


def test_a_partial_has_the_interval_of_its_name():
    by_name = TEST.interval("recall", average="binary")
    assert by_name == pytest.approx((0.839, 1), abs=5e-4)
    assert TEST.interval(functools.partial(metrics.recall, average="binary")) == by_name
    macro = functools.partial(metrics.recall, average="macro")
    assert TEST.interval(macro, average="binary") == by_name, "a later option wins"


def test_a_partial_of_a_partial():
    inner = functools.partial(metrics.fbeta, beta=2)
    inner.note = "an attribute keeps partial from flattening it"
    nested = functools.partial(inner, average="binary")
    assert TEST.interval(nested) == TEST.interval("fbeta", beta=2, average="binary")
    assert TEST.report([nested]).to_dict()["fbeta"] == TEST.fbeta(2, average="binary")


def test_a_wrapper_is_not_taken_for_what_it_wraps():
    assert TEST.report([always_100]).to_dict()["f1"] == 100
    assert TEST.interval(always_100, draws=5) == (100, 100)


def test_best_threshold_of_a_partial_is_the_cheapest(sweep):
    assert sweep.thresholds[np.argmin(sweep.expected_cost(COSTS, rows="pred"))] == 0.3
    assert (
        sweep.best_threshold(functools.partial(metrics.expected_cost, costs=COSTS, rows="pred"))
        == 0.3
    )
    assert sweep.best_threshold("expected_cost", costs=COSTS, rows="pred") == 0.3


def test_a_partial_on_binary_scores_describes_the_second_class(sweep):
    f2 = functools.partial(metrics.fbeta, beta=2)
    assert sweep.best_threshold(f2) == sweep.best_threshold("fbeta", beta=2) == 0.3
    np.testing.assert_array_equal(sweep.interval(f2), sweep.interval("fbeta", beta=2))


def test_a_partial_sorts_a_report_as_its_name_does(pets):
    by_name = pets.report(["fnr"], sort_by="fnr")
    assert str(pets.report([functools.partial(metrics.fnr)], sort_by="fnr")) == str(by_name)
