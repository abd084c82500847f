"""Means over cases, and over the samples of multilabel data."""

import math
import pickle

import numpy as np
import pytest
import sklearn.metrics as sk

from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, ThresholdSweep

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
MASKS = np.minimum(RNG.integers(3, size=(40, 4, 4)), RNG.integers(3, size=(40, 1, 1)))
GUESSES = np.where(RNG.random(MASKS.shape) < 0.05, RNG.integers(3, size=MASKS.shape), MASKS)


def plain_dice(label, skip, empty=0):
    values = []
    for guess, mask in zip(label == GUESSES, label == MASKS, strict=True):
        is_skipped = {"undefined": not (guess | mask).any(), "absent": not mask.any()}.get(skip)
        both = guess.sum() + mask.sum()
        values += [] if is_skipped else [2 * (guess & mask).sum() / both if both else empty]
    return np.mean(values)


@pytest.mark.parametrize("store", ["dense", "classwise", "sparse"])
@pytest.mark.parametrize(("skip", "empty"), [("undefined", 0), ("absent", 0), (None, 0), (None, 1)])
def test_group_mean_against_a_loop(framework, skip, empty, store):
    cm, options = (
        ConfusionMatrix(4, groups="auto", store=store),
        {"zero_division": 1} if empty else {},
    )
    for part in np.split(np.arange(40), 2):
        cm.update(
            framework(GUESSES[part]), framework(MASKS[part]), group=[f"case {x}" for x in part]
        )
    expected = [plain_dice(label, skip, empty) for label in range(3)]
    found = cm.group_mean("dice", skip, **options)
    assert framework.owns(found)
    assert np.asarray(found) == pytest.approx([*expected, math.nan if skip else empty], nan_ok=True)
    macro = cm.group_mean("dice", skip, average="macro", exclude=0, **options)
    assert float(macro) == pytest.approx(np.mean(expected[1:]))


def test_group_means_of_other_metrics_and_kinds():
    cases = np.arange(40).repeat(16)
    cm = ConfusionMatrix.from_data(
        preds=GUESSES.ravel(), targets=MASKS.ravel(), group=cases, groups=50
    )
    assert (
        cm.group_mean("accuracy")
        == cm.group_mean("f1", average="micro")
        == (GUESSES == MASKS).mean()
    )
    recalls = [(x[y == 2] == 2).mean() for x, y in zip(GUESSES, MASKS, strict=True) if 2 in y]
    assert cm.group_mean("recall")[2] == pytest.approx(np.mean(recalls))
    tags = MultilabelConfusionMatrix(3, groups="auto", class_axis=-1)
    tags.update(np.eye(3)[GUESSES], np.eye(3)[MASKS], group=np.arange(40))
    assert tags.group_mean("dice") == pytest.approx(cm.group_mean("dice"))
    sweep = ThresholdSweep.from_data(
        scores=[1, 2, 2, 1, 5], targets=[0, 1, 0, 1, 1], group=[0, 0, 1, 1, 2]
    )
    assert sweep.group_mean("roc_auc") == 0.5
    with pytest.raises(ValueError, match='groups="auto"'):
        cm.group(0).group_mean("dice")
    with pytest.raises(ValueError, match="skip must be one of"):
        cm.group_mean("dice", "empty")


@pytest.mark.parametrize("failures", [0, 0.04, 0.3])
def test_the_interval_over_cases_covers(failures):
    """Each case has 100 pixels of the class, and a few are missed whole."""
    rng, covered, widths = np.random.default_rng(0), 0, []
    for seed in range(100):
        hits = rng.binomial(100, rng.beta(8, 2, 40)) * (rng.random(40) >= failures)
        cells = {"preds": [1] * 40 + [0] * 40, "targets": [1] * 80, "group": [*range(40)] * 2}
        cm = ConfusionMatrix.from_data(**cells, counts=[*hits, *100 - hits], num_classes=2)
        low, high = cm.group_mean_interval("recall", average="binary", seed=seed, draws=200)
        covered += low <= 0.8 * (1 - failures) <= high
        widths.append((high - low) / (3.92 * hits.std() / 100 / 40**0.5))
    assert covered >= 92
    assert np.median(widths) < 1.6


def test_few_cases():
    cm = ConfusionMatrix.from_data(preds=GUESSES, targets=MASKS, group=np.arange(40))
    low, high = cm.group_mean_interval("dice", "absent")
    assert (
        (low < cm.group_mean("dice", "absent")) & (cm.group_mean("dice", "absent") <= high)
    ).all()


TRUTH = RNG.random((200, 11)) < 0.15
SAID = TRUTH ^ (RNG.random(TRUTH.shape) < 0.08)


@pytest.mark.parametrize("zero_division", [0, 1, math.nan])
def test_by_sample_against_scikit_learn(framework, zero_division):
    tags = MultilabelConfusionMatrix(11, keep_samples=True, groups=2)
    tags.update(framework(SAID), framework(TRUTH), group=framework(np.arange(200) % 2))
    ask = {"average": "samples", "zero_division": zero_division}
    assert float(tags.exact_match()) == pytest.approx(sk.accuracy_score(TRUTH, SAID))
    for name in ("precision", "recall", "f1"):
        plain = getattr(sk, f"{name}_score")
        assert float(getattr(tags, name)(**ask)) == pytest.approx(plain(TRUTH, SAID, **ask))
        odd = getattr(tags, name)(**ask, exclude=[0, 9], by_group=True)[1]
        assert float(odd) == pytest.approx(
            plain(TRUTH[1::2], SAID[1::2], labels=[*range(1, 9), 10], **ask)
        )
    assert float(tags.fbeta(2, **ask)) == pytest.approx(sk.fbeta_score(TRUTH, SAID, beta=2, **ask))


def test_by_sample_in_reports_and_its_refusals():
    tags = MultilabelConfusionMatrix.from_data(
        preds=SAID, targets=TRUTH, keep_samples=True, group=np.arange(200) % 2
    )
    found = tags.report(["f1"], average="samples", intervals=True).to_dict()
    assert (found["f1/samples"], found["exact_match"]) == (
        tags.f1(average="samples"),
        tags.exact_match(),
    )
    each = 2 * (SAID & TRUTH).sum(1) / np.maximum(SAID.sum(1) + TRUTH.sum(1), 1)
    assert found["f1_high/samples"] - found["f1_low/samples"] == pytest.approx(
        3.92 * each.std() / 200**0.5, 0.05
    )
    assert tags.report(["f1"], average="samples", by_group=True).to_dict()["f1/1"] == pytest.approx(
        each[1::2].mean()
    )
    with pytest.raises(ValueError, match="keep_samples=True"):
        MultilabelConfusionMatrix.from_data(preds=SAID, targets=TRUTH).exact_match()
    with pytest.raises(ValueError, match="MultilabelConfusionMatrix"):
        ConfusionMatrix(2).f1(average="samples")


def test_kept_labels_take_two_bits_and_a_third_only_if_some_are_ignored():
    tags, truth = (
        MultilabelConfusionMatrix(80, keep_samples=True, ignore_index=-1),
        np.eye(80, dtype=int),
    )
    for targets, bits in ((truth, 2), (2 * truth - 1, 3), (truth, 3)):
        tags.update(np.ones_like(truth), targets)
        assert (
            tags._holder.tally().samples.cells.nbytes * 8
            == bits * 80 * tags._holder.tally().samples.seen
        )
    for same in (tags, pickle.loads(pickle.dumps(tags))):
        assert (same.exact_match(), same.examples(3, true=True)) == (1 / 3, [3, 83, 163])
        assert len(same.examples(3, true=False, n=None)) == 2 * 79
