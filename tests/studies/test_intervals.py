"""Default intervals contain their estimate, have width, and cover or warn."""

import functools
import math
import warnings

import numpy as np
import pytest
from statsmodels.stats.contingency_tables import Table2x2
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import confint_proportions_2indep

from benchmarks import coverage
from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, metrics
from cmcore._stats import intervals


@pytest.fixture(autouse=True)
def unexpected_warnings_fail(request):
    if not request.node.get_closest_marker("filterwarnings"):
        warnings.simplefilter("error", UserWarning)


COUNTS = np.array([[30, 4, 2, 0], [5, 25, 6, 3], [1, 7, 20, 9], [2, 0, 8, 15]])


def of(counts, **options):
    return ConfusionMatrix.from_matrix(counts, rows="true", **options)


@pytest.mark.parametrize("store", [{}, {"store": "sparse"}])
@pytest.mark.parametrize("weights", [None, "linear", "quadratic"])
def test_kappa_agrees_with_statsmodels(weights, store):
    reference = cohens_kappa(COUNTS, wt=weights)
    found = of(COUNTS, **store).interval("kappa", method="normal", weights=weights)
    assert found == pytest.approx((reference.kappa_low, reference.kappa_upp))


def test_ratios_agree_with_statsmodels():
    cm, table = of([[54, 32], [27, 231]]), Table2x2([[231, 27], [32, 54]])
    normal = functools.partial(cm.interval, method="normal", average="binary")
    assert normal("diagnostic_odds_ratio") == pytest.approx(table.oddsratio_confint())
    assert normal("positive_likelihood_ratio", 0.9) == pytest.approx(table.riskratio_confint(0.1))
    misses = Table2x2([[27, 231], [54, 32]]).riskratio_confint()
    assert normal("negative_likelihood_ratio") == pytest.approx(misses)


@pytest.mark.parametrize(
    ("name", "counts", "compare"),
    [
        ("positive_likelihood_ratio", (231, 258, 32, 86), "ratio"),
        ("negative_likelihood_ratio", (27, 258, 54, 86), "ratio"),
        ("diagnostic_odds_ratio", (231, 258, 32, 86), "odds-ratio"),
    ],
)
def test_score_intervals_are_a_little_wider_than_without_their_correction(name, counts, compare):
    found = of([[54, 32], [27, 231]]).interval(name, average="binary")
    with np.errstate(invalid="ignore"):
        low, high = confint_proportions_2indep(*counts, method="score", compare=compare)
    assert 0.96 * low < found[0] < low < high < found[1] < 1.04 * high


def is_refused(name, low):
    may_be = ("ratio", "information", "cramers_v", "disagreement")
    return any(word in name for word in may_be) and np.isnan(low).all()


def test_an_empty_cell_leaves_one_end_open():
    cm = of([[38, 2], [0, 20]])
    low, high = cm.interval("negative_likelihood_ratio", average="binary")
    assert low == 0 < high < 1
    low, high = cm.interval("diagnostic_odds_ratio", average="binary")
    assert 1 < low < high == math.inf
    assert cm.interval(functools.partial(metrics.recall, average="binary"))[0] == pytest.approx(
        0.839, abs=1e-3
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "counts",
    [
        [[9, 0], [0, 7]],
        [[0, 3], [4, 0]],
        [[5, 0], [0, 0]],
        [[0, 0], [0, 0]],
        np.eye(3) * 8,
        np.eye(3),
        COUNTS,
        [[0, 2, 0], [0, 0, 2], [0, 0, 0]],
    ],
)
def test_every_interval_has_width(counts):
    cm = of(counts)
    for name, options in coverage.variants(len(counts)):
        for average in (options.get("average"), None, "micro", "weighted")[
            : 4 if "average" in options else 1
        ]:
            given = options | {"average": average}
            low, high = coverage.ends_of(cm.interval, name, draws=40, **given)
            estimate = getattr(cm, name)(**given)
            assert np.all((low < high) | np.isnan(estimate) | is_refused(name, low)), (
                name,
                average,
            )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("counts", [COUNTS, 9 * COUNTS, [[40, 3], [5, 12]], [[3, 1], [1, 2]]])
def test_each_method_holds_its_estimate_before_the_last_clamp(counts, monkeypatch):
    monkeypatch.setattr(intervals, "bounded", lambda found, *_: found)
    cm = of(counts)
    for name, options in coverage.variants(len(counts)):
        for given in (options, options | {"average": None}):
            if name in ("prevalence", "selection_rate") and given["average"] == "macro":  # 1 / K
                continue
            low, high = coverage.ends_of(cm.interval, name, draws=200, **given)
            estimate = getattr(cm, name)(**given)
            assert is_refused(name, low) or np.all((low < estimate) & (estimate < high)), (
                name,
                given,
            )


@pytest.mark.parametrize(
    ("cell", "names", "runs"),
    [
        (coverage.Cell(1000, 5, True, 0.8), ["f1"], 12),
        (coverage.Cell(10, 100, True, 0.95), coverage.COMMON, 60),
        (coverage.Cell(2, 20, False, 0.95), ["f1", "mcc", "recall"], 400),
    ],
)
def test_coverage(cell, names, runs):
    for row in coverage.simulate(cell, runs, 200, names):
        assert row["covered"] >= 0.9, row
        assert row["excess"] < 1.7, row  # or any interval that is wide enough would pass
        assert row["given"] == 1, row


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("mutual_information", "biased"),
        ("normalized_mutual_information", "chance raises it"),
        ("positive_likelihood_ratio", "infinite"),
    ],
)
def test_where_no_method_holds_there_is_a_dash_or_an_error(name, reason):
    cm, is_by_class = of([[5, 1, 0], [1, 5, 1], [0, 2, 4]]), "ratio" in name
    with pytest.raises(ValueError, match=reason):
        cm.interval(name, average="macro" if is_by_class else None)
    report = cm.report([name], intervals=True)
    assert " (-)" in str(report)
    assert reason in str(report)
    assert math.isnan(report.to_dict()[f"{name}_low{'/macro' if is_by_class else ''}"])


def clustered(rng, groups, **options):
    """Each group has an accuracy of its own, which is 0.7 on average."""
    targets = rng.integers(3, size=(groups, 200))
    is_right = rng.random(targets.shape) < rng.beta(3.5, 1.5, (groups, 1))
    cm = ConfusionMatrix(3, groups=groups + 2, **options)
    cm.update(np.where(is_right, targets, (targets + 1) % 3), targets, group=np.arange(groups))
    return cm


def test_resampling_groups_covers_where_samples_do_not():
    rng, covered = np.random.default_rng(0), {"samples": 0, "groups": 0}
    for _ in range(100):
        cm = clustered(rng, 40)
        for over in covered:
            low, high = cm.interval("recall", average="macro", over=over, draws=200)
            covered[over] += low <= 0.7 <= high
    assert covered["samples"] < 50
    assert 90 <= covered["groups"] < 100


def test_groups_in_every_store():
    dense, *others = (
        clustered(np.random.default_rng(0), 30, store=store)
        for store in ("dense", "sparse", "classwise")
    )
    for cm in others:
        assert cm.interval("mcc", over="groups") == pytest.approx(
            dense.interval("mcc", over="groups")
        )
        assert np.allclose(cm.interval("iou", over="groups"), dense.interval("iou", over="groups"))
    by_cells = {"weights": "linear", "over": "groups"}
    assert others[0].interval("kappa", **by_cells) == pytest.approx(
        dense.interval("kappa", **by_cells)
    )
    assert dense.interval(
        lambda o: np.trace(o.matrix) / o.matrix.sum(), over="groups"
    ) == pytest.approx(dense.interval("accuracy", over="groups"))
    with pytest.raises(ValueError, match="needs groups="):
        of(COUNTS).interval("accuracy", over="groups")


def test_a_report_says_what_it_did():
    cm = clustered(np.random.default_rng(0), 30)
    report = cm.report(
        ["sensitivity", "kappa"],
        intervals=True,
        level=0.9,
        over="groups",
        average="micro",
        exclude=0,
    )
    for words in ("90% confidence", "whole groups", "a bootstrap for", "micro avg", "leave out: 0"):
        assert words in str(report)
    expected = cm.interval("recall", 0.9, over="groups", average="micro", exclude=0)
    assert (
        report.to_dict()["sensitivity_low/micro"],
        report.to_dict()["sensitivity_high/micro"],
    ) == expected
    assert "Wilson's for PPV, Accuracy" in str(cm.report(["ppv"], intervals=True, over="samples"))
    assert math.isnan(cm.report(by_group=True).to_dict()["recall/31"])


def test_two_classes_by_group():
    cm = ConfusionMatrix(2, groups=["x"])
    cm.update([1, 1, 1, 0], [0, 1, 1, 0], group="x")
    assert "FPR (binary)" in str(cm.report(["fpr", "fnr"], by_group=True))
    figures = cm.report(["fpr", "fnr"], by_group=True, average="binary").to_dict()
    assert (figures["fpr/x"], figures["fnr/x"]) == (0.5, 0)


def test_kappa_of_each_label():
    rng, tags = np.random.default_rng(0), MultilabelConfusionMatrix(2)
    tags.update(rng.integers(2, size=(99, 2)), rng.integers(2, size=(99, 2)))
    expected = [(x.kappa_low, x.kappa_upp) for x in map(cohens_kappa, tags.to_numpy())]
    assert np.allclose(np.transpose(tags.interval("kappa", method="normal")), expected)


def test_repeated_names_are_told_apart():
    cm = of([[5, 2], [1, 3]], labels=["crane", "crane"])
    assert cm.most_confused(1) == [("crane (0)", "crane (1)", 2)]
    assert cm.recall(average="macro", exclude="crane (0)") == 0.75
    cm.update(["crane (1)"], ["crane (1)"])
    assert cm.tp.tolist() == [5, 4]
