"""By default, intervals, tests and folds take as independent only what is."""

import pickle

import numpy as np
import pytest

import cmcore
from benchmarks import cluster_coverage
from cmcore import ConfusionMatrix, ThresholdSweep
from cmcore import functional as F


def patients(number):
    given, scores = cluster_coverage.patients(number, np.random.default_rng(0))
    return [ConfusionMatrix.from_data(preds=x > 0, **given, keep_samples=True) for x in scores]


@pytest.mark.parametrize(("groups", "over"), [(9, "samples"), (10, "groups")])
def test_ten_groups_are_resampled_and_fewer_are_categories(groups, over):
    a, b = patients(groups)
    other = "groups" if over == "samples" else "samples"
    assert a.interval("accuracy") == a.interval("accuracy", over=over)
    assert a.interval("accuracy") != a.interval("accuracy", over=other)
    assert cmcore.compare(a, b).to_dict() == cmcore.compare(a, b, over=over).to_dict()
    report = a.report(["recall"], intervals=True, by_group=True, gap=True)
    assert ("resampling whole groups" in str(report)) == (over == "groups")
    figures = report.to_dict()
    assert (figures["accuracy_low"], figures["accuracy_high"]) == a.interval("accuracy")
    assert figures["accuracy_low/0"] == a.group(0).interval("accuracy")[0]
    assert figures["accuracy_low/gap"] < figures["accuracy/gap"]


def test_pixels_and_tokens_need_their_images_or_sentences(tmp_path):
    masks = np.random.default_rng(0).integers(3, size=(2, 4, 40, 40))
    (pixels := ConfusionMatrix(3)).update(*masks)
    (tokens := ConfusionMatrix(3)).update([[0, 1], [2]], [[0, 1], [1]])
    (flat := ConfusionMatrix(3)).update(*masks.reshape(2, -1, 1))
    pixels.save(tmp_path / "a.cmcore")
    for nested in (
        pixels,
        tokens,
        ConfusionMatrix.from_data(preds=masks[0], targets=masks[1]),
        flat + pixels,
        cmcore.merge([flat, pixels]),
        pixels.one_vs_rest(0),
        pixels.to("numpy"),
        cmcore.load(tmp_path / "a.cmcore"),
        pickle.loads(pickle.dumps(pixels)),
    ):
        with pytest.raises(ValueError, match=r'pixels.*over="samples"'):
            nested.report(intervals=True)
    assert pixels.interval("accuracy", over="samples") == flat.interval("accuracy")
    by_image = ConfusionMatrix.from_data(preds=masks[0], targets=masks[1], group=np.arange(4))
    assert by_image.interval("accuracy") == by_image.interval("accuracy", over="groups")
    with pytest.raises(ValueError, match="do not say"):
        ConfusionMatrix.from_state(F.update(F.empty(3), *masks)).interval("accuracy")


def test_boxes_are_resampled_by_image():
    a, b = cluster_coverage.detectors(40, np.random.default_rng(0))
    report = a.report(["f1", "average_precision"], intervals=True)
    assert "resampling whole images" in str(report)
    low, high = a.interval("average_precision", average="macro")
    assert low < a.average_precision(average="macro") < high < low + 0.4
    assert report.to_dict()["average_precision_low/macro"] == low
    found = cmcore.compare(a, b, ["average_precision"]).to_dict()
    assert found["b/average_precision"] == b.average_precision(average="macro")
    assert (
        found["difference_low/average_precision"] < 0 < found["difference_high/average_precision"]
    )
    with pytest.raises(ValueError, match="resampled by their images"):
        cmcore.BoxConfusionMatrix(2).interval("f1")


def test_clusters_are_covered():
    rows = cluster_coverage.simulate(cluster_coverage._matrices, {"accuracy": "accuracy"}, 25, 100)
    assert rows[0]["covered"] >= 0.9
    assert rows[0]["alarms"] <= 0.1


def test_slices_take_one_odd_patient_for_chance():
    rng, patient = np.random.default_rng(0), np.arange(3000) // 100
    is_right = rng.random(3000) < np.where(patient == 0, 0.1, 0.9)
    data = {"patient": patient, "site": patient < 4, "guess": is_right, "y": np.ones(3000, bool)}
    plain = cmcore.slices(data, "guess", "y", "site").to_dict()
    grouped = cmcore.slices(data, "guess", "y", "site", group="patient").to_dict()
    assert plain["p/site=True"] < 1e-6 < 0.05 < grouped["p/site=True"]
    assert grouped["low/site=True"] < plain["low/site=True"]
    data["guess"] = rng.random(3000) < np.where(patient < 12, 0.6, 0.9)
    data["site"] = patient < 12
    assert (
        cmcore.slices(data, "guess", "y", "site", group="patient").to_dict()["p/site=True"] < 0.01
    )


@pytest.mark.parametrize("options", [{}, {"keep_samples": True}, {"group": np.arange(60) // 3}])
def test_cross_fitting_takes_the_flattery_out_of_a_chosen_threshold(options):
    rng, found = np.random.default_rng(0), []
    for _ in range(40):  # of scores that say nothing
        sweep = ThresholdSweep.from_data(
            scores=rng.random(60), targets=np.arange(60) % 2, **options
        )
        fitted = sweep.cross_fitted("accuracy")
        assert fitted.support.tolist() == [30, 30]
        found.append([sweep.at(sweep.best_threshold("accuracy")).accuracy(), fitted.accuracy()])
    flattered, honest = np.mean(found, axis=0)
    # With fixed totals, a fold leans against the others, so it errs a little on the low side.
    assert 0.42 < honest < 0.52 < 0.56 < flattered


def test_cross_fitting_by_group_is_a_loop_over_the_groups():
    rng, group = np.random.default_rng(0), np.arange(300) % 10
    targets = rng.random((300, 3)) < 0.4
    scores, ask = rng.normal(targets), {"multilabel": True, "score_type": "raw"}
    expected = sum(
        (
            scores[group == x]
            >= ThresholdSweep.from_data(
                scores=scores[group != x], targets=targets[group != x], **ask
            ).threshold_at(recall=0.8)
        ).sum(0)
        for x in range(10)
    )
    for store in ("dense", "sparse"):
        sweep = ThresholdSweep.from_data(
            scores=scores, targets=targets, group=group, store=store, **ask
        )
        fitted = sweep.cross_fitted(recall=0.8)
        assert (fitted.tp + fitted.fp).tolist() == expected.tolist()
