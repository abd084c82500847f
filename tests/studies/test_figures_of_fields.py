"""Figures that fields publish, against the tools that they use."""

import numpy as np
import pandas as pd
import pytest
import scipy.special
import sklearn.calibration
import sklearn.metrics

import cmcore
from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, ThresholdSweep

RNG = np.random.default_rng(0)
CLASS = RNG.integers(4, size=600)
LOGITS = RNG.normal(size=(600, 4)) + 1.5 * np.eye(4)[CLASS]
PROBABILITIES = scipy.special.softmax(LOGITS, axis=1)
ANSWER, SCORE = CLASS == 0, PROBABILITIES[:, 0]
SD = ThresholdSweep.from_data


@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize("max_fpr", [0.013, 0.1, 1])
def test_partial_auc(decimals, max_fpr, framework):
    scores = SCORE.round(decimals)
    expected = sklearn.metrics.roc_auc_score(ANSWER, scores, max_fpr=max_fpr)
    sweep = SD(scores=framework(scores), targets=framework(ANSWER))
    assert float(sweep.roc_auc(max_fpr=max_fpr)) == pytest.approx(expected, rel=1e-5)
    report = sweep.report([f"roc_auc(max_fpr={max_fpr})"], intervals=True).to_dict()
    assert report["partial_auc_low"] < report["partial_auc"] == pytest.approx(expected, rel=1e-5)


def test_equal_error_rate(framework):
    sweep = SD(scores=framework([3, 2, 0.5, 1, -1, -2]), targets=framework([1, 1, 1, 0, 0, 0]))
    assert float(sweep.equal_error_rate()) == pytest.approx(1 / 3)
    for scores in (SCORE, SCORE.round(1)):
        fpr, tpr, _ = sklearn.metrics.roc_curve(ANSWER, scores, drop_intermediate=False)
        found = SD(scores=scores, targets=ANSWER).equal_error_rate()
        assert found == pytest.approx(np.interp(1, fpr + tpr, fpr))
    assert np.isnan(SD(scores=[0.1], targets=[1], labels=[0, 1]).equal_error_rate())


def test_log_loss():
    assert SD(scores=SCORE, targets=ANSWER).log_loss() == pytest.approx(
        sklearn.metrics.log_loss(ANSWER, SCORE)
    )
    assert SD(scores=[0.0, 1.0], targets=[1, 0]).log_loss() == pytest.approx(
        sklearn.metrics.log_loss([1, 0], [0.0, 1.0])
    )
    expected = sklearn.metrics.log_loss(CLASS, PROBABILITIES)
    exact = SD(scores=LOGITS, targets=CLASS, score_type="logit", keep_samples=True)
    assert exact.log_loss() == pytest.approx(expected)
    report = exact.report(["log_loss"], intervals=True).to_dict()
    assert report["log_loss_low"] < report["log_loss"] == pytest.approx(expected)
    streamed = ThresholdSweep(num_classes=4)
    streamed.update(PROBABILITIES, CLASS)
    assert streamed.log_loss() == pytest.approx(expected, rel=1e-3)
    tags = SD(scores=PROBABILITIES, targets=np.eye(4)[CLASS], multilabel=True)
    assert tags.log_loss() == pytest.approx(
        sklearn.metrics.log_loss(np.eye(4)[CLASS].ravel(), PROBABILITIES.ravel())
    )


def test_bins_of_equal_mass():
    share, score = sklearn.calibration.calibration_curve(
        ANSWER, SCORE, n_bins=10, strategy="quantile"
    )
    sweep = SD(scores=SCORE, targets=ANSWER)
    assert np.allclose(sweep.calibration_curve(10, strategy="quantile"), [score, share, [60] * 10])
    assert sweep.calibration_error(10, strategy="quantile") == pytest.approx(
        abs(share - score).mean()
    )


@pytest.mark.torch
def test_top_label_calibration_is_torchmetrics():
    import torch
    from torchmetrics.functional.classification import multiclass_calibration_error

    expected = multiclass_calibration_error(
        torch.tensor(PROBABILITIES), torch.tensor(CLASS), 4
    ).item()
    for scores, options in ((PROBABILITIES, {}), (LOGITS, {"score_type": "logit"})):
        sweep = SD(scores=scores, targets=CLASS, top_label=True, **options)
        assert sweep.calibration_error() == pytest.approx(expected, rel=1e-5)


def test_top_label_takes_batches_as_any_sweep_does(framework, tmp_path):
    rows = np.eye(3)[[0, 1, 2, 0, 1, 2]] * 0.85 + 0.05
    truth = [0, 1, 2, 1, 0, 9]
    exact = SD(scores=framework(rows), targets=framework(truth), top_label=True, ignore_index=9)
    streamed = ThresholdSweep(labels=list("abc"), top_label=True, ignore_index=9)
    streamed.update(framework(rows), framework(truth))
    streamed.save(tmp_path / "a.cmcore")
    for sweep in (exact, streamed, cmcore.load(tmp_path / "a.cmcore")):
        assert float(sweep.calibration_error()) == pytest.approx(0.3, abs=1e-3)
        assert (sweep.labels, sweep.total, sweep.ignored) == (["wrong", "right"], 5, 1)
        assert sweep.at(0.5).to_numpy().tolist() == [[0, 0], [2, 3]]
    streamed.update(rows[:2], ["a", "c"])
    with pytest.raises(cmcore.InvalidLabelError, match="7"):
        streamed.update(rows[:2], [0, 7])
    assert streamed.total == 7
    with pytest.raises(ValueError, match="top_label"):
        streamed + ThresholdSweep(labels=["wrong", "right"], score_type="probability")


@pytest.mark.jax
@pytest.mark.torch
def test_top_label_in_compiled_steps():
    import jax
    import torch

    def new(**options):
        return ThresholdSweep(50, 4, top_label=True, **options)

    expected, traced, scores = new(), new(framework="torch"), PROBABILITIES.astype("f4")
    expected.update(scores, CLASS)
    state = jax.jit(cmcore.functional.update)(new(framework="jax").to_state(), scores, CLASS)
    assert ThresholdSweep.from_state(state) == expected
    step = torch.compile(cmcore.functional.update, fullgraph=True, backend="eager")
    state = step(traced.to_state(), torch.tensor(scores), torch.tensor(CLASS))
    assert ThresholdSweep.from_state(state) == expected


def test_parity_and_odds_are_fairlearns():
    from fairlearn import metrics as fair

    group, preds = np.array(list("abc"))[np.arange(600) % 3], SCORE > 0.3
    cm = ConfusionMatrix.from_data(preds=preds, targets=ANSWER, group=group)
    found = cm.report(["selection_rate", "recall", "fpr"], by_group=True, gap=True).to_dict()
    given = {"y_true": ANSWER * 1, "y_pred": preds * 1, "sensitive_features": group}
    assert found["selection_rate/gap"] == pytest.approx(fair.demographic_parity_difference(**given))
    assert found["selection_rate/ratio"] == pytest.approx(fair.demographic_parity_ratio(**given))
    assert max(found["recall/gap"], found["fpr/gap"]) == pytest.approx(
        fair.equalized_odds_difference(**given)
    )
    assert min(found["recall/ratio"], found["fpr/ratio"]) == pytest.approx(
        fair.equalized_odds_ratio(**given)
    )


def test_parity_of_three_classes_is_taken_one_class_at_a_time():
    # The south is never given "loan", and has no sample of it either.
    frame = {"site": ["north"] * 40 + ["south"] * 40, "guess": ["loan", "wait"] * 20}
    frame["guess"] += ["wait", "deny"] * 20
    frame["y"] = frame["guess"].copy()
    cm = ConfusionMatrix.from_data(preds=frame["guess"], targets=frame["y"], group=frame["site"])
    for average in (None, "macro", "micro"):
        with pytest.raises(cmcore.InputError, match=r"adds up to 1.*exclude="):
            cm.report(["selection_rate"], by_group=True, gap=True, average=average)
    with pytest.raises(cmcore.InputError, match="adds up to 1"):
        cmcore.slices(frame, "guess", "y", by="site", metric="prevalence")
    with pytest.raises(cmcore.InputError, match=r"adds up to 1.*average=None"):
        cmcore.compare(cm, cm, ["selection_rate"], paired=False)

    asked = {"by_group": True, "gap": True, "intervals": True}
    for found in (
        cm.report(["selection_rate"], exclude=["wait", "deny"], **asked).to_dict(),
        cm.one_vs_rest("loan").report(["selection_rate"], **asked).to_dict(),
    ):
        assert (found["selection_rate/gap"], found["selection_rate/ratio"]) == (0.5, 0)
        assert found["selection_rate_low/gap"] < 0.5 < found["selection_rate_high/gap"]
    options = {"by": "site", "metric": "selection_rate", "exclude": ["wait", "deny"]}
    assert cmcore.slices(frame, "guess", "y", **options).to_dict()["difference/site=south"] == -0.5
    each = cmcore.compare(cm, cm, ["selection_rate"], average=None, paired=False).to_dict()
    assert each["a/selection_rate/loan"] == 0.25


@pytest.mark.parametrize("loss", ["log_loss", "brier"])
def test_top_label_gives_no_loss_that_would_pass_for_that_of_all_classes(loss):
    top = SD(scores=PROBABILITIES, targets=CLASS, top_label=True)
    for ask in (getattr(top, loss), lambda: top.report([loss]), lambda: top.figures([loss])):
        with pytest.raises(cmcore.InputError, match="without top_label"):
            ask()


@pytest.mark.parametrize("classes", [2, 4])
def test_the_logged_log_loss_is_that_of_all_samples(classes):
    from sklearn.linear_model import LogisticRegression

    from cmcore.integrations.sklearn import scorer

    truth = CLASS.clip(max=classes - 1)
    model = LogisticRegression().fit(LOGITS, truth)
    scores = model.predict_proba(LOGITS)
    expected = pytest.approx(sklearn.metrics.log_loss(truth, scores))
    assert SD(scores=scores, targets=truth).figures(["log_loss"])["log_loss"] == expected
    assert -scorer("log_loss")(model, LOGITS, truth) == expected


def test_cross_entropy_refuses_scores_that_add_up_to_more_than_one():
    scores = scipy.special.expit(LOGITS)
    streamed = ThresholdSweep(num_classes=4)
    streamed.update(scores, CLASS)
    for sweep in (SD(scores=scores, targets=CLASS), streamed):
        with pytest.raises(cmcore.InputError, match="divide them by their sum"):
            sweep.log_loss()
    shares = scores / scores.sum(axis=1, keepdims=True)
    expected = sklearn.metrics.log_loss(CLASS, shares)
    assert SD(scores=shares, targets=CLASS).log_loss() == pytest.approx(expected)
    rounded = SD(scores=shares.round(2), targets=CLASS)
    assert rounded.log_loss() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("intervals", [False, True])
def test_a_group_with_an_infinite_ratio_is_part_of_the_gap(intervals):
    preds, group = [1, 0, 1, 0] * 2 + [1, 0, 0, 0], list("aaaabbbbcccc")
    cm = ConfusionMatrix.from_data(preds=preds, targets=[1, 1, 0, 0] * 3, group=group)
    name = "positive_likelihood_ratio"
    found = cm.report([name], by_group=True, gap=True, intervals=intervals).to_dict()
    figures = [found[f"{name}/{x}"] for x in ("a", "b", "c", "gap", "ratio")]
    assert figures == [1, 1, np.inf, np.inf, 0]


def test_a_threshold_among_logits_that_all_round_to_one_is_refused():
    logits, truth = [38.0, 39, 40, 41], [0, 0, 1, 1]
    sweep = SD(scores=logits, targets=truth, score_type="logit")
    for ask in (sweep.best_threshold, lambda: sweep.threshold_at(recall=1), sweep.cross_fitted):
        with pytest.raises(cmcore.InputError, match='score_type="raw"'):
            ask()
    assert SD(scores=logits, targets=truth, score_type="raw").best_threshold() == 40
    apart = SD(scores=[-41.0, -40, 40, 41], targets=truth, score_type="logit")
    assert apart.at(apart.best_threshold()).accuracy() == 1


def volumes(seed, errors=0.3):
    """Twelve cases of three classes, of which some lack one."""
    truth = np.random.default_rng(0).integers(3, size=(12, 4, 4, 4))
    truth[:4][truth[:4] == 2] = 0
    rng = np.random.default_rng(seed)
    is_wrong = rng.random(truth.shape) < errors * np.linspace(0.2, 2, 12)[:, None, None, None]
    return np.where(is_wrong, rng.integers(3, size=truth.shape), truth), truth


def by_case(preds, truth):
    return ConfusionMatrix.from_data(preds=preds, targets=truth, group=np.arange(12))


@pytest.mark.torch
@pytest.mark.parametrize("has_background", [True, False])
@pytest.mark.filterwarnings("ignore:::monai", "ignore::DeprecationWarning", "ignore::FutureWarning")
def test_monais_default(has_background):
    import torch
    from monai.metrics import DiceMetric

    sides = [np.moveaxis(np.eye(3)[x], -1, 1) for x in volumes(1)]
    theirs = DiceMetric(include_background=has_background)
    theirs(*map(torch.tensor, sides))
    cm = ConfusionMatrix.from_data(
        preds=sides[0], targets=sides[1], one_hot=True, class_axis=1, group=np.arange(12)
    )
    exclude, expected = () if has_background else 0, pytest.approx(theirs.aggregate().item())
    assert cm.group_mean("dice", "monai", average="macro", exclude=exclude) == expected
    assert cm.group_mean("dice", "absent", average="macro", exclude=exclude) != expected
    assert (
        cm.report("dice", group_mean="monai", exclude=exclude).to_dict()["dice/macro"] == expected
    )
    regions = MultilabelConfusionMatrix.from_data(
        preds=sides[0], targets=sides[1], class_axis=1, group=np.arange(12)
    )
    assert regions.group_mean("dice", "monai", average="macro", exclude=exclude) == expected


def test_means_over_cases_in_reports_and_comparisons():
    a, b = by_case(*volumes(1)), by_case(*volumes(2, 0.1))
    found = a.report("dice", intervals=True, group_mean=True).to_dict()
    assert [found[f"dice/{x}"] for x in range(3)] == a.group_mean("dice").tolist()
    assert (found["dice_low/macro"], found["dice_high/macro"]) == a.group_mean_interval(
        "dice", average="macro"
    )
    rows = a.report("dice", by_group=True, group_mean=True).to_dict()
    assert rows["dice/group_mean"] == found["dice/macro"] != rows["dice/pooled"]
    paired, unpaired = (
        cmcore.compare(a, b, "dice", group_mean=True, paired=x).to_dict() for x in (True, False)
    )
    assert paired["a/dice"] == unpaired["a/dice"] == found["dice/macro"]
    assert paired["b/dice/1"] == b.group_mean("dice")[1]
    assert paired["difference_low/dice"] > max(unpaired["difference_low/dice"], 0)
    assert cmcore.compare(a, a, "dice", group_mean=True).to_dict()["p/dice"] > 0.9


@pytest.mark.parametrize("metric", [None, "log_loss", "brier"])
@pytest.mark.parametrize("group", [None, "patient"])
def test_slices_of_scores(metric, group, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": rng.choice(list("abcd"), 2000), "y": rng.integers(2, size=2000)})
    signal = np.where(frame["site"] == "c", 0.3, 2) * (frame["y"] - 0.5)
    frame = frame.assign(
        p=scipy.special.expit(2 * rng.normal(signal)), patient=np.arange(2000) // 20
    )
    frame.to_parquet(tmp_path / "a.parquet")
    peer = {
        None: sklearn.metrics.roc_auc_score,
        "log_loss": sklearn.metrics.log_loss,
        "brier": sklearn.metrics.brier_score_loss,
    }[metric]
    inside, outside = (
        peer(x["y"], x["p"]) for x in (frame.query("site == 'c'"), frame.query("site != 'c'"))
    )
    for data in (frame, tmp_path / "a.parquet"):
        found = cmcore.slices(
            data, score="p", true="y", by="site", metric=metric, group=group
        ).to_pandas()
        first = found.iloc[0]
        assert (first["slice"], first["support"]) == ("site=c", (frame["site"] == "c").sum())
        assert first["low"] < first["value"] == pytest.approx(inside)
        assert first["difference"] == pytest.approx(inside - outside)
        assert first["p"] < 0.001
        assert (found["p"][1:] > 0.05).all()


def test_dicts_pair_by_their_ids():
    preds, truth = {"11": "yes", "12": "no", "13": "yes"}, {"13": "no", "12": "no", "11": "yes"}
    cm = ConfusionMatrix.from_data(preds=preds, targets=truth, keep_samples=True)
    assert (cm.accuracy(), cm.examples(true="no", predicted="yes")) == (
        pytest.approx(2 / 3),
        ["13"],
    )
    with pytest.raises(cmcore.InputError, match="'14'"):
        ConfusionMatrix.from_data(preds=preds | {"14": "no"}, targets=truth)


def test_scikit_learns_list_of_an_array_for_each_label():
    listed, truth = [np.c_[1 - x, x] for x in PROBABILITIES.T], np.eye(4, dtype=int)[CLASS]
    for make, name, options in (
        (SD, "scores", {"multilabel": True}),
        (MultilabelConfusionMatrix.from_data, "preds", {"threshold": 0.5}),
    ):
        assert make(**{name: listed}, targets=truth, **options) == make(
            **{name: PROBABILITIES}, targets=truth, **options
        )
