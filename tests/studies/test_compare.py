import numpy as np
import pytest

import cmcore
from benchmarks import false_alarms
from cmcore import ConfusionMatrix
from cmcore._core import limits
from tests import oracle

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def model(preds, targets, classes=2, ids=None, **options):
    cm = ConfusionMatrix(classes, keep_samples=True, **options)
    cm.update(preds, targets, ids=ids)
    return cm


def test_mcnemars_exact_test():
    targets = np.arange(20) % 2
    a, b = (
        model(np.where(wrong, 1 - targets, targets), targets)
        for wrong in (np.arange(20) < 9, (np.arange(20) > 6) & (np.arange(20) < 10))
    )
    report = cmcore.compare(a, b)
    figures = report.to_dict()
    assert (figures["fixed"], figures["broken"]) == (7, 1)
    assert figures["mcnemar_p"] == figures["p/accuracy"] == pytest.approx(0.0703125)
    assert (figures["a/accuracy"], figures["b/accuracy"]) == (0.55, 0.85)
    assert figures["difference/f1"] == b.f1(average="binary") - a.f1(average="binary")
    assert figures["difference_low/f1"] < figures["difference/f1"] < figures["difference_high/f1"]
    assert (figures["a_low/accuracy"], figures["a_high/accuracy"]) == a.interval("accuracy")
    assert "Fixed: 7\n" in str(report)
    same = cmcore.compare(a, a, ["recall", "mcc"], average=None).to_dict()
    assert same["mcnemar_p"] == same["p/recall/1"] == same["p/mcc"] == 1
    assert same["difference_low/mcc"] < 0 < same["difference_high/mcc"]


@pytest.mark.parametrize("store", ["dense", "sparse", "classwise"])
@pytest.mark.parametrize("kind", [int, str])
def test_samples_pair_by_id_through_sums_and_files(framework, kind, store, tmp_path):
    first, targets = oracle.labels(200, 4)
    second, ids = (
        np.where(np.arange(200) % 3, first, targets),
        np.array([kind(3 * i) for i in range(200)]),
    )
    expected = cmcore.compare(
        model(first, targets, 4, store=store), model(second, targets, 4, store=store)
    ).to_dict()
    parts = [
        model(
            framework(second[part]),
            framework(targets[part]),
            4,
            framework(ids[part]) if kind is int else ids[part],
            store=store,
        )
        for part in np.split(np.random.default_rng(0).permutation(200), [70])
    ]
    sum(parts).save(tmp_path / "b.cmcore")
    assert framework.owns(sum(parts).f1())
    a = model(first, targets, 4, ids, store=store)
    assert cmcore.compare(a, cmcore.load(tmp_path / "b.cmcore")).to_dict() == expected


def test_running_positions_go_on_and_count_what_was_left_out():
    a = model([0, 0], [0, 9], ignore_index=9) + model([0], [1], ignore_index=9)
    assert (
        cmcore.compare(a, model([0, 1], [0, 1], ids=[0, 2]), ["accuracy"]).to_dict()["fixed"] == 1
    )


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: ConfusionMatrix(2), "keep_samples=True"),
        (lambda: model([0, 1], [0, 1], ids=[0, 7]), "2 ids are in only one"),
        (lambda: model([0, 1], [0, 1], ids=[1, 0]), "different targets to 2"),
        (lambda: model([0, 1], [0, 1], ids=[1, 1]), "the id 1 more than once"),
        (lambda: model([0, 1], [0, 1], ids=["0", "1"]), "of one kind"),
        (lambda: model([0, 1], [0, 1], 3), "different classes"),
    ],
)
def test_refusals(other, message):
    with pytest.raises(ValueError, match=message):
        cmcore.compare(model([0, 1], [0, 1]), other())


def test_a_refused_update_keeps_nothing(monkeypatch):
    cm = model([0], [0], ids=[5])
    monkeypatch.setattr(limits, "MAX_SAMPLES", 3)
    for size, ids, message in (
        (1, None, "one kind"),
        (2, [1], "one id to each"),
        (1, [0.5], "integers"),
        (3, [1, 2, 3], "3 samples at most"),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            cm.update([0] * size, [0] * size, ids=ids)
    assert cm.total == 1
    with pytest.raises(ValueError, match="keep_samples=True"):
        ConfusionMatrix(2).update([0], [0], ids=[0])


@pytest.mark.parametrize(("over", "size"), [("samples", 30), ("samples", 300), ("groups", 300)])
def test_no_true_difference_is_rarely_found(over, size):
    rng, p, covered = np.random.default_rng(0), [], 0
    group = np.arange(size) % 30
    for seed in range(200):
        targets, models = np.arange(size) // 10 % 3, []
        for _ in range(2):
            accuracy = rng.beta(4, 1, 30)[group] if over == "groups" else 0.8
            preds = np.where(rng.random(size) < accuracy, targets, rng.integers(3, size=size))
            models.append(ConfusionMatrix(3, groups=30, keep_samples=over == "samples"))
            models[-1].update(preds, targets, group=group)
        figures = cmcore.compare(
            *models, average="macro", over=over, seed=seed, draws=200
        ).to_dict()
        p.append([figures["p/accuracy"], figures["p/f1"]])
        covered += figures["difference_low/f1"] <= 0 <= figures["difference_high/f1"]
    assert (np.less(p, 0.05).mean(0) <= 0.075).all()  # 5%, and 1.6 standard errors of 200 runs
    assert covered >= 180


def test_a_true_difference_over_groups():
    preds, targets = oracle.labels((40, 50), 3)
    a, b, other = (ConfusionMatrix(3, groups=40) for _ in range(3))
    a.update(preds, targets, group=np.arange(40))
    b.update(np.where(np.arange(50) % 2, preds, targets), targets, group=np.arange(40))
    figures = cmcore.compare(a, b, ["iou", "adjusted_rand"], over="groups").to_dict()
    assert figures["p/iou"] < 0.01 < figures["difference_low/iou"]
    assert figures["difference_low/adjusted_rand"] > 0
    assert "fixed" not in figures
    other.update(preds, targets, group=np.arange(40)[::-1])
    with pytest.raises(ValueError, match="targets differ in the group"):
        cmcore.compare(a, other, over="groups")


def test_models_that_differ_only_in_other_ways_are_rarely_told_apart():
    rows = false_alarms.simulate(false_alarms.Null(2, 400), 100, 200, ["precision", "accuracy"])
    assert len(rows) == 4
    assert not any(row["disagreements"] for row in rows)
    assert 0.005 < np.mean([row["alarms"] for row in rows]) <= 0.07


def test_an_infinite_difference_agrees_with_its_p_value():
    rows = false_alarms.simulate(false_alarms.Null(2, 100), 30, 100, ["diagnostic_odds_ratio"])
    assert [row["disagreements"] for row in rows] == [0, 0]


@pytest.mark.parametrize("level", [0.8, 0.95, 0.999])
def test_a_p_value_and_its_interval_agree(level):
    targets, found = np.arange(60) % 2, set()
    for fixed in range(0, 22, 2):
        wrong = np.arange(60) < fixed, np.arange(60) > 57
        a, b = (model(np.where(x, 1 - targets, targets), targets) for x in wrong)
        figures = cmcore.compare(
            a, b, ["accuracy", "error_rate", "f1"], level=level, draws=200
        ).to_dict()
        for name in ("accuracy", "error_rate", "f1"):
            is_apart = (
                figures[f"difference_low/{name}"] > 0 or figures[f"difference_high/{name}"] < 0
            )
            assert is_apart == (figures[f"p/{name}"] < 1 - level), (fixed, name)
            found.add(is_apart)
    assert found == {False, True}
