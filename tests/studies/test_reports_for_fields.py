"""Published results of a diagnostic test and of a map."""

import math

import numpy as np
import pytest
import scipy.stats
from statsmodels.stats.proportion import proportion_confint

import cmcore
from cmcore import ConfusionMatrix
from cmcore._stats.formulas import binomial_at_least


@pytest.mark.parametrize("flipped", [False, True])
def test_altman_and_blands_liver_scans(flipped):
    counts, labels, step = np.array([[54, 32], [27, 231]]), ["well", "ill"], -1 if flipped else 1
    cm = ConfusionMatrix.from_matrix(
        counts[::step, ::step], rows="true", labels=labels[::step], positive="ill"
    )
    report = cm.diagnostic_report()
    figures = report.to_dict()
    published = {
        "sensitivity": 0.8953,
        "specificity": 0.6279,
        "ppv": 0.8783,
        "npv": 0.6667,
        "kappa": 0.5336,
        "no_information_rate": 0.75,
    }
    assert {name: round(figures[name], 4) for name in published} == published
    assert figures["p_above_no_information"] == pytest.approx(0.0003097, abs=5e-8)
    rare = cm.diagnostic_report(prevalence=0.25).to_dict()
    assert (round(rare["ppv"], 4), round(rare["npv"], 4), rare["prevalence"]) == (
        0.4451,
        0.9474,
        0.25,
    )
    names = [name for name in figures if not name.endswith(("_low", "_high"))]
    assert len(names) == 12
    for found, name in [*((figures, name) for name in names[:-1]), (rare, "ppv"), (rare, "npv")]:
        assert found[f"{name}_low"] < found[name] < found[f"{name}_high"], name
    assert "0.895 (0.852, 0.927)" in str(report)
    assert "<0.001" in report.to_latex().replace("\\textless{}", "<")
    assert report.to_pandas().loc["npv", "value"] == figures["npv"]
    assert report.to_csv().startswith("figure,value,value_low,value_high\nsensitivity,")


def test_diagnostic_refusals(pets):
    with pytest.raises(ValueError, match="one_vs_rest"):
        pets.diagnostic_report()
    with pytest.raises(ValueError, match="between 0 and 1"):
        pets.one_vs_rest("cat").diagnostic_report(prevalence=25)
    with pytest.raises(ValueError, match="weighted"):
        ConfusionMatrix(2, weighted=True).diagnostic_report()
    assert math.isnan(ConfusionMatrix(2).diagnostic_report().to_dict()["sensitivity"])


@pytest.mark.parametrize("trials", [1, 30, 10**6, 10**12])
@pytest.mark.parametrize("chance", [0.5, 0.999])
def test_binomial_tails(trials, chance):
    for apart in (-4, 0, 1, 4):
        successes = min(
            int(trials * chance + apart * (trials * chance * (1 - chance)) ** 0.5), trials
        )
        expected = scipy.stats.binom.sf(successes - 1, trials, chance)
        assert binomial_at_least(successes, trials, chance) == pytest.approx(
            expected, rel=1e-3 if trials > 10**9 else 1e-7
        )


NAMES = ["loss", "gain", "forest", "other"]
SAMPLE = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
PIXELS = dict(zip(NAMES, [200_000, 150_000, 3_200_000, 6_450_000], strict=True))


def with_margin(figures, name, label=""):
    return figures[f"{name}{label}"], figures[f"{name}_high{label}"] - figures[f"{name}{label}"]


def test_olofssons_forest_change():
    cm = ConfusionMatrix.from_matrix(SAMPLE, rows="pred", labels=NAMES)
    report = cmcore.stratified(cm, PIXELS, unit_area=0.09, method="normal")
    figures = report.to_dict()
    areas = [with_margin(figures, "area", f"/{name}") for name in NAMES]
    assert np.allclose(
        areas, [(21158, 6158), (11686, 3756), (285770, 15510), (581386, 16282)], atol=1, rtol=0
    )
    assert with_margin(figures, "accuracy") == pytest.approx((0.9465, 0.0185), abs=5e-5)
    assert with_margin(figures, "precision", "/gain") == pytest.approx(
        (55 / 75, 1.96 * (55 * 20 / 75**2 / 74) ** 0.5), abs=1e-4
    )
    assert "21,158 (15,000 to 27,315)" in str(report)

    # The same strata, given as groups.
    pred, true = np.indices((4, 4)).reshape(2, -1)
    grouped = ConfusionMatrix.from_data(
        preds=pred, targets=true, group=pred, counts=np.ravel(SAMPLE), labels=NAMES
    )
    assert cmcore.stratified(
        grouped, list(PIXELS.values()), 0.09, method="normal"
    ).to_dict() == pytest.approx(figures)


def test_strata_that_are_not_classes_against_the_textbook_ratio_estimator():
    rng, sizes = np.random.default_rng(0), np.array([50, 400, 90])
    stratum, true = np.arange(90) % 3, rng.integers(2, size=90)
    pred = np.where(rng.random(90) < 0.7, true, 1 - true)
    cm = ConfusionMatrix.from_data(preds=pred, targets=true, group=stratum)
    y, x = ((pred == 1) & (true == 1)).reshape(-1, 3), (true == 1).reshape(-1, 3)
    ratio = sizes @ y.mean(0) / (sizes @ x.mean(0))
    variance = (sizes**2 * (1 - 30 / sizes) * (y - ratio * x).var(0, ddof=1) / 30).sum()
    figures = cmcore.stratified(cm, dict(enumerate(sizes)), finite=True, method="normal").to_dict()
    expected = ratio, 1.959964 * variance**0.5 / (sizes @ x.mean(0))
    assert with_margin(figures, "recall", "/1") == pytest.approx(expected)


def test_an_area_recovers_its_interval_from_each_stratums():
    cm, sizes = ConfusionMatrix.from_matrix(SAMPLE, rows="pred"), np.array(list(PIXELS.values()))
    found, samples = cmcore.stratified(cm, sizes).to_dict(), np.sum(SAMPLE, 1)
    shares = np.array(SAMPLE)[:, 1] / samples
    low, high = proportion_confint(np.array(SAMPLE)[:, 1], samples, method="wilson")
    reaches = [-np.linalg.norm(sizes * (shares - low)), np.linalg.norm(sizes * (high - shares))]
    assert [found["area_low/1"], found["area_high/1"]] == pytest.approx(sizes @ shares + reaches)
    own = found["precision_low/1"], found["precision_high/1"]
    assert own == pytest.approx((low[1], high[1]))


def test_strata_with_too_few_samples():
    cm = ConfusionMatrix.from_matrix([[5, 2], [0, 1]], rows="pred")
    figures = cmcore.stratified(cm, {0: 10, 1: 10}, method="normal").to_dict()
    assert math.isnan(figures["accuracy_low"])
    assert figures["precision_low/0"] < figures["precision/0"]
    for sizes, finite, message in (
        ({0: 10}, False, "stratum 1 has 1 samples"),
        ({0: 3, 1: 3}, True, "more samples"),
        ({2: 1}, False, "no stratum 2"),
    ):
        with pytest.raises(ValueError, match=message):
            cmcore.stratified(cm, sizes, finite=finite)
