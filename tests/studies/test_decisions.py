"""From scores to a threshold: intervals, comparisons and calibration, against plain definitions."""

import functools
import math

import numpy as np
import pytest
import scipy.special
import scipy.stats
import sklearn.calibration
import sklearn.metrics

import cmcore
from benchmarks import score_coverage
from cmcore import ThresholdSweep
from cmcore._core import limits

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
TARGETS = (RNG.random(600) < 0.3) * 1
NOISE = RNG.normal(size=(2, 600))
OLD = scipy.special.expit(TARGETS + NOISE[0] - 1)
NEW = scipy.special.expit(1.2 * TARGETS + 0.8 * NOISE[0] + 0.6 * NOISE[1] - 1)
CLASSES = RNG.integers(3, size=600)
WIDE = scipy.special.softmax(RNG.normal(size=(600, 3)) + np.eye(3)[CLASSES], axis=1)
PATIENTS = np.arange(600) % 40


def exact(scores, targets=TARGETS, **options):
    return ThresholdSweep.from_data(scores=scores, targets=targets, **options)


def swept(scores, targets, *thresholds, **options):
    sweep = ThresholdSweep(*thresholds, **options)
    sweep.update(scores, targets)
    return sweep


@pytest.mark.parametrize("decimals", [1, 12])
def test_delongs_paired_test_against_all_pairs(decimals):
    scores = OLD.round(decimals), NEW.round(decimals)
    wins = [(np.sign(x[TARGETS == 1][:, None] - x[TARGETS == 0]) + 1) / 2 for x in scores]
    covariance = sum(
        np.cov([x.mean(axis) for x in wins]) / wins[0].shape[1 - axis] for axis in (0, 1)
    )
    change, error = wins[1].mean() - wins[0].mean(), np.sqrt([-1, 1] @ covariance @ [-1, 1])
    order = np.random.default_rng(1).permutation(600)
    a, b = exact(scores[0], ids=np.arange(600)), exact(scores[1][order], TARGETS[order], ids=order)
    found = cmcore.compare(a, b, ["roc_auc"], method="normal").to_dict()
    assert found["p/roc_auc"] == pytest.approx(2 * scipy.stats.norm.sf(abs(change) / error))
    ends = [found[f"difference{end}/roc_auc"] for end in ("_low", "", "_high")]
    assert ends == pytest.approx(change + np.array([-1.959964, 0, 1.959964]) * error)


def test_identical_scores_do_not_differ_and_a_perfect_model_beats_a_constant():
    same = cmcore.compare(*[exact(OLD, keep_samples=True)] * 2).to_dict()
    for key in ("roc_auc", "average_precision"):
        assert (same[f"difference/{key}"], same[f"p/{key}"]) == (0, 1)
    a, b = (exact(x * 1.0, keep_samples=True) for x in (0 * TARGETS, TARGETS))
    found = cmcore.compare(a, b, ["roc_auc"]).to_dict()
    assert found["p/roc_auc"] < 1e-9 < found["difference_low/roc_auc"] < 0.5


def plain_bootstrap(figure, units):
    rng, members = np.random.default_rng(0), [np.flatnonzero(units == x) for x in np.unique(units)]
    picks = rng.integers(len(members), size=(200, len(members)))
    return np.std([figure(np.concatenate([members[x] for x in row])) for row in picks])


def plain_ap(targets, scores):
    hits = targets[np.argsort(-scores)]
    return (hits.cumsum() / np.arange(1, hits.size + 1))[hits == 1].mean()


@pytest.mark.parametrize("copies", [1, 4])
def test_the_bootstrap_is_as_wide_as_a_plain_one(copies):
    """Copies of a sample are one group, so they must not narrow the interval over groups."""
    places, over = np.tile(np.arange(600), copies), "samples" if copies == 1 else "groups"
    a, b = (exact(x[places], TARGETS[places], group=places, keep_samples=True) for x in (OLD, NEW))
    found = cmcore.compare(a, b, ["average_precision"], over=over).to_dict()
    assert found["a/average_precision"] == pytest.approx(plain_ap(TARGETS, OLD))
    for key, figure in {
        "a": lambda i: plain_ap(TARGETS[i], OLD[i]),
        "difference": lambda i: plain_ap(TARGETS[i], NEW[i]) - plain_ap(TARGETS[i], OLD[i]),
    }.items():
        width = found[f"{key}_high/average_precision"] - found[f"{key}_low/average_precision"]
        assert 0.9 < width / (3.92 * plain_bootstrap(figure, np.arange(600))) < 1.35


def test_many_samples_are_dealt_into_lots_without_changing_the_width():
    rng = np.random.default_rng(0)
    targets = rng.integers(2, size=40_000)
    sweep = exact(rng.normal(targets), targets, group=np.arange(40_000) // 2)
    by_formula = np.ptp(sweep.interval("roc_auc"))
    assert np.ptp(sweep.interval("roc_auc", method="bootstrap")) == pytest.approx(by_formula, 0.15)
    assert np.ptp(sweep.interval("roc_auc", over="groups")) == pytest.approx(by_formula, 0.15)


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "brier"])
def test_without_samples_an_average_takes_the_worst_case(metric):
    kept, counts = exact(WIDE, CLASSES, keep_samples=True), exact(WIDE, CLASSES)
    (low, high), bound = (x.interval(metric, average="macro") for x in (kept, counts))
    assert bound[0] < low < getattr(kept, metric)(average="macro") < high < bound[1]
    low, high = kept.interval(metric, average="micro")
    assert low < getattr(kept, metric)(average="micro") < high < low + 0.1
    with pytest.raises(ValueError, match="keep_samples=True"):
        counts.interval(metric, average="micro")


def test_kept_samples_narrow_the_interval_of_an_average():
    rng = np.random.default_rng(0)
    tags = rng.random((200, 16)) < 0.4
    scores, ask = rng.normal(tags).round(1), {"average": "macro", "draws": 200}
    wide = exact(scores, tags, multilabel=True).interval("average_precision", **ask)
    kept = exact(scores, tags, multilabel=True, keep_samples=True)
    assert np.ptp(kept.interval("average_precision", **ask)) < np.ptp(wide) / 2


@pytest.mark.parametrize(("decimals", "widest"), [(1, 0.5), (12, 0.3)])
def test_a_rate_at_another_is_that_of_the_chosen_threshold(decimals, widest):
    """Among ten distinct scores, the true threshold may be a whole step away."""
    sweep = exact(OLD.round(decimals), group=PATIENTS)
    for name, held, rate in (("recall", "specificity", 0.9), ("specificity", "recall", 0.8)):
        matrix = sweep.at(sweep.threshold_at(**{held: rate}))
        metric = functools.partial(getattr(cmcore.metrics, name), **{f"at_{held}": rate})
        value = getattr(matrix, name)(average="binary")
        assert sweep.report({"x": metric}).to_dict()["x"] == pytest.approx(value)
        low, high = sweep.interval(name, **{f"at_{held}": rate})
        plain, wide = matrix.interval(name, average="binary"), sweep.interval(metric, over="groups")
        assert wide[0] <= low + 0.02
        assert low < value < high
        assert np.ptp(plain) < high - low < widest
    with pytest.raises(ValueError, match="at_specificity, between 0 and 1"):
        sweep.interval("recall", at_specificity=90)
    assert sweep.interval("sensitivity", at_specificity=1)[0] == 0  # no sample can show that


def test_intervals_cover():
    for row in score_coverage.simulate(score_coverage.ScoreCase(2, 50, 150, 1.2), 100, 200):
        assert row["covered"] >= 0.9, row
        assert row["given"] == 1, row


@pytest.mark.parametrize(
    ("scores", "targets", "bins", "error"),
    [([0.25, 0.25, 0.55, 0.75, 0.75], [0, 0, 1, 1, 1], 2, 0.29), ([0.95, 1.0], [1, 0], 10, 0.475)],
)
def test_published_calibration_errors(scores, targets, bins, error):
    assert exact(scores, targets).calibration_error(bins=bins) == pytest.approx(error)


def test_calibration_against_scikit_learn(framework):
    sweep = exact(framework(OLD), group=PATIENTS)
    assert framework.owns(sweep.brier())
    assert float(sweep.brier()) == pytest.approx(sklearn.metrics.brier_score_loss(TARGETS, OLD))
    share, score = sklearn.calibration.calibration_curve(TARGETS, OLD, n_bins=10)
    curve = np.array(sweep.calibration_curve(10))
    assert curve[:2, curve[2] > 0] == pytest.approx(np.array([score, share]))
    gaps = curve[2, curve[2] > 0] @ abs(share - score) / 600
    assert float(sweep.calibration_error(10)) == pytest.approx(gaps, rel=1e-5)
    first = sklearn.metrics.brier_score_loss(TARGETS[::40], OLD[::40])
    assert float(sweep.brier(by_group=True)[0]) == pytest.approx(first)


def test_calibration_of_classes_and_weights():
    sweep, squares = exact(WIDE, CLASSES), (WIDE - np.eye(3)[CLASSES]) ** 2
    assert sweep.brier() == pytest.approx(squares.mean(0))
    assert sweep.calibration_error()[1] == pytest.approx(
        exact(WIDE[:, 1], CLASSES == 1).calibration_error()
    )
    assert sweep.calibration_curve(5)[2].sum(0).tolist() == [600] * 3
    assert "Each class is taken against the rest" in str(sweep.report(["brier"]))
    weighted = exact(WIDE, CLASSES, weights=OLD).brier(average="macro")
    assert weighted == pytest.approx(np.average(squares.mean(1), weights=OLD))


def test_calibration_is_as_good_as_the_thresholds_are_fine():
    for grid in (200, "auto"):
        for name in ("brier", "calibration_error"):
            found = getattr(swept(OLD, TARGETS, grid), name)()
            assert found == pytest.approx(getattr(exact(OLD), name)(), abs=0.003)
    rare = np.full(2000, 0.0005), np.arange(2000) == 0
    for coarse in (swept(OLD, TARGETS, 11), swept(*rare, 200)):
        with pytest.raises(ValueError, match=r'could be off.*thresholds="auto"'):
            coarse.calibration_error()
    assert swept(*rare).calibration_error() == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("scores", [[-0.1, 0.5], [0.5, 1.1], [-math.inf, 0.5], [0.5, math.inf]])
@pytest.mark.parametrize("read", ["brier", "calibration_error", "plot_calibration"])
def test_calibration_refuses_scores_that_are_no_probabilities(scores, read):
    kept = swept(scores, [0, 1], keep_samples=True)
    for sweep in (exact(scores, [0, 1]), swept(scores, [0, 1], "auto"), kept):
        with pytest.raises(ValueError, match="sigmoid"):
            getattr(sweep, read)()


@pytest.mark.parametrize("targets", [[], [0, 0], [1, 1]])
def test_one_class_or_no_samples(targets):
    sweep = swept([0.25, 0.75][: len(targets)], targets, keep_samples=True)
    assert math.isnan(sweep.roc_auc())
    assert math.isnan(sweep.brier()) == (not targets)
    assert sweep.interval("roc_auc") == sweep.interval("recall", at_specificity=0.9) == (0, 1)
    assert sweep.interval("average_precision")[1] == 1
    assert math.isnan(cmcore.compare(sweep, sweep).to_dict()["p/roc_auc"])
    if 1 not in targets:
        best = sweep.best_threshold()
        with pytest.raises(ValueError, match="where none will do"):
            sweep.at(best)


def test_what_cannot_be_compared_says_why():
    kept = exact(OLD, keep_samples=True)
    with pytest.raises(ValueError, match=r"sweep\.at"):
        cmcore.compare(kept, kept, ["f1"])
    with pytest.raises(ValueError, match="see brier"):
        cmcore.compare(kept, kept, ["calibration_error"])
    with pytest.raises(ValueError, match="keep_samples=True"):
        cmcore.compare(exact(OLD), exact(NEW))
    with pytest.raises(ValueError, match="different classes"):
        cmcore.compare(kept, exact(1 - OLD, keep_samples=True, positive=0))
    with pytest.raises(ValueError, match="targets differ in the group"):
        cmcore.compare(
            exact(OLD, group=PATIENTS), exact(1 - OLD, 1 - TARGETS, group=PATIENTS), over="groups"
        )


def test_many_thresholds_are_read_in_pieces(monkeypatch):
    sweeps = exact(OLD), exact(WIDE, CLASSES)
    costs = {"fp": 1, "fn": 5}

    def choices():
        best = [x.best_threshold("expected_cost", costs=costs) for x in sweeps]
        best += [sweeps[0].best_threshold(x) for x in ("f1", "informedness", "accuracy", "mcc")]
        best += [swept(OLD, TARGETS, 5000).best_threshold("fbeta", beta=2)]
        return np.hstack(best + [x.threshold_at(precision=0.6) for x in sweeps]).tolist()

    whole = choices()
    paid = [((x <= OLD) > TARGETS).sum() + 5 * ((x <= OLD) < TARGETS).sum() for x in np.sort(OLD)]
    assert whole[0] == np.sort(OLD)[np.argmin(paid)]
    monkeypatch.setattr(limits, "THRESHOLDS_AT_ONCE", 1)
    assert choices() == whole


@pytest.mark.parametrize("positive", [0, 1])
def test_the_matrix_of_a_million_thresholds(positive):
    scores = np.random.default_rng(0).random(2**20 + 5)
    given = {"targets": scores * 7 % 1 < 0.3, "positive": positive, "labels": ["a", "b"]}
    anew = cmcore.ConfusionMatrix.from_data(preds=scores, threshold=0.3, **given)
    assert ThresholdSweep.from_data(scores=scores, **given).at(0.3) == anew
