"""Several models, different samples, classes that changed, and gaps between crossed groups."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep

import cmcore
from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, ThresholdSweep

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
NAMES = np.array(["cat", "dog", "pig"])
TRUTH, LUCK = RNG.integers(3, size=900), RNG.random(900)


def model(errors, seed=0, size=900, **options):
    rng = np.random.default_rng(seed)
    is_wrong = np.where(rng.random(900) < 0.5, LUCK, rng.random(900)) < errors
    preds = (TRUTH + is_wrong * rng.integers(1, 3, 900)) % 3
    return ConfusionMatrix.from_data(
        preds=NAMES[preds][:size], targets=NAMES[TRUTH][:size], **options
    )


def test_several_models_get_holms_correction_and_intervals_that_agree():
    first = model(0.2, keep_samples=True)
    others = {f"m{i}": model(0.2 - 0.008 * i, i + 1, keep_samples=True) for i in range(7)}
    found = cmcore.compare(first, others).to_dict()
    alone = {name: cmcore.compare(first, x).to_dict() for name, x in others.items()}
    for key in ("accuracy", "f1", "f1/dog"):
        plain = [x[f"p/{key}"] for x in alone.values()]
        p = np.array([found[f"p/{key}/{name}"] for name in others])
        assert p == pytest.approx(multipletests(plain, method="holm")[1])
        assert (p < 0.05).tolist() == [found[f"difference_low/{key}/{x}"] > 0 for x in others]
    plain, corrected = (
        [x < 0.05 for x in p]
        for p in zip(
            *((x["p/accuracy"], found[f"p/accuracy/{n}"]) for n, x in alone.items()), strict=True
        )
    )
    assert sum(plain) > sum(corrected) > 0
    assert found["fixed/m3"] == alone["m3"]["fixed"]
    with pytest.raises(ValueError, match="a and 'odd' have different classes"):
        cmcore.compare(first, others | {"odd": ConfusionMatrix(2)})


def test_different_samples_get_newcombes_interval():
    march, april = model(0.2), model(0.12, 1, 400)
    found = cmcore.compare(march, april, paired=False).to_dict()
    ends = confint_proportions_2indep(april.tp.sum(), 400, march.tp.sum(), 900, method="newcomb")
    assert (found["difference_low/accuracy"], found["difference_high/accuracy"]) == pytest.approx(
        ends
    )
    edge = cmcore.compare(march, april, ["accuracy"], level=1 - found["p/accuracy"], paired=False)
    assert edge.to_dict()["difference_low/accuracy"] == pytest.approx(0, abs=1e-5)
    assert "fixed" not in found


def test_equal_months_are_rarely_told_apart():
    rng, shares = np.random.default_rng(0), np.array([[50, 3, 2], [4, 20, 3], [2, 3, 13]]) / 100
    p = []
    for _ in range(200):
        a, b = (
            ConfusionMatrix.from_matrix(
                rng.multinomial(n, shares.ravel()).reshape(3, 3), rows="true"
            )
            for n in (500, 150)
        )
        found = cmcore.compare(a, b, ["accuracy", "f1"], "macro", paired=False, draws=100).to_dict()
        p.append([found["p/accuracy"], found["p/f1"]])
    assert 0.005 < np.mean(np.array(p) < 0.05, axis=0).max() <= 0.07


def test_a_month_may_lack_a_class_and_other_kinds_compare_too():
    april = ConfusionMatrix.from_data(preds=["cat", "pig"] * 50, targets=["cat", "pig"] * 50)
    found = cmcore.compare(model(0.2), april, ["recall"], None, paired=False).to_dict()
    assert found["b/recall/pig"] == 1
    assert found["p/recall/pig"] < 0.001 < 0.99 < found["p/recall/dog"]
    a, b = (
        ThresholdSweep.from_data(scores=LUCK + x * (TRUTH == 0), targets=TRUTH == 0)
        for x in (0.1, 0.5)
    )
    found = cmcore.compare(a, b, paired=False).to_dict()
    assert (
        0
        < found["difference_low/roc_auc"]
        < b.roc_auc() - a.roc_auc()
        < found["difference_high/roc_auc"]
    )


def test_the_classes_that_changed_are_named():
    before, after = (model(x, keep_samples=True) for x in (0.2, np.array([0.05, 0.2, 0.35])[TRUTH]))
    report = cmcore.compare(before, after, ["recall"])
    found = report.to_dict()
    assert found["p/recall"] > 0.05
    assert found["difference_high/recall/pig"] < 0 < found["difference_low/recall/cat"]
    assert f"recall is better: cat ({found['difference/recall/cat']:+.3f}); worse: pig (" in str(
        report
    )
    assert "a/recall/cat" not in cmcore.compare(before, after, ["recall"], "macro").to_dict()
    a, b = (
        ConfusionMatrix.from_data(
            preds=np.maximum(np.arange(300) % 30, x), targets=np.arange(300) % 30, keep_samples=True
        )
        for x in (0, 1)
    )
    assert "fnr is better: none; worse: 0 (+1.000)." in str(cmcore.compare(a, b, ["fnr"]))


COLUMNS = {"site": ["north", "north", "south", "a & b"], "sex": ["f", "m", "f", "f"]}
CROSSED = ["site='a & b' & sex=f", "site=north & sex=f", "site=north & sex=m", "site=south & sex=f"]


@pytest.mark.parametrize(
    "form",
    [dict, pd.DataFrame, pl.DataFrame, lambda x: [pd.Series(v, name=k) for k, v in x.items()]],
)
def test_group_columns_cross(form):
    cm = ConfusionMatrix.from_data(preds=[1, 0, 1, 1], targets=[1, 1, 1, 0], group=form(COLUMNS))
    assert (cm.groups, cm.accuracy(by_group=True).tolist()) == (CROSSED, [0, 1, 0, 1])
    running = ConfusionMatrix(2, groups="auto")
    running.update([1, 0, 1, 1], [1, 1, 1, 0], group=form(COLUMNS))
    assert running.group(CROSSED[1]) == cm.group(CROSSED[1])
    tags = np.eye(4)[:, :2]
    assert (
        MultilabelConfusionMatrix.from_data(preds=tags, targets=tags, group=form(COLUMNS)).groups
        == CROSSED
    )


def test_a_sample_that_lacks_one_of_its_groups_is_invalid():
    given = {"preds": [1, 0, 1], "targets": [1, 1, 0], "group": [[1, 2, 2], ["f", None, "m"]]}
    assert ConfusionMatrix.from_data(**given, on_invalid="skip").groups == ["1 & f", "2 & m"]
    with pytest.raises(cmcore.InvalidLabelError, match="group"):
        ConfusionMatrix.from_data(**given)


def false_alarms_by_group(rates, negatives, rng):
    fp = rng.binomial(negatives, rates)
    size, counts = len(rates), [*fp, *negatives - fp, 1]
    cells = {"preds": [1] * size + [0] * size + [1], "targets": [0] * 2 * size + [1]}
    cm = ConfusionMatrix.from_data(**cells, group=[*range(size), *range(size), size], counts=counts)
    return fp, cm.report(["fpr"], by_group=True, average="binary", gap=True, intervals=True)


def test_the_gap_of_two_groups_has_newcombes_interval():
    fp, report = false_alarms_by_group([0.1, 0.3], 200, np.random.default_rng(0))
    found = report.to_dict()  # whose third group has no negatives, and so no part in it
    assert found["fpr/gap"] == pytest.approx((fp[1] - fp[0]) / 200)
    ends = confint_proportions_2indep(fp[1], 200, fp[0], 200, method="newcomb")
    assert (found["fpr_low/gap"], found["fpr_high/gap"]) == pytest.approx(ends)
    assert "| gap " in str(report)
    with pytest.raises(ValueError, match="by_group=True"):
        model(0.2).report(gap=True)


@pytest.mark.parametrize("rates", [[0.1] * 12, [0.05, 0.1, 0.1, 0.2]])
def test_the_gaps_interval_allows_for_the_number_of_groups(rates):
    rng = np.random.default_rng(0)
    runs = [false_alarms_by_group(rates, 80, rng)[1].to_dict() for _ in range(100)]
    assert np.mean([x["fpr_low/gap"] <= np.ptp(rates) <= x["fpr_high/gap"] for x in runs]) >= 0.93
