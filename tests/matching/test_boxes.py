import json
import math
import pickle

import numpy as np
import pytest

import cmcore
from benchmarks.tasks import coco_evaluator, coco_matches, coco_outcomes, scenes
from cmcore import BoxConfusionMatrix, InvalidLabelError, metrics
from cmcore._cli import main
from cmcore._core import limits

A, B, C = [0, 0, 10, 10], [0, 0, 10, 8], [50, 50, 60, 60]


def found(*rows):
    return dict(zip(("boxes", "labels", "scores"), zip(*rows, strict=True), strict=False))


def counted(preds, targets, **options):
    cm = BoxConfusionMatrix(options.pop("num_classes", 3), **{"min_score": 0} | options)
    cm.update(preds, targets)
    return cm


def cells(cm):
    """{(predicted, true): count}, where 3 is the background."""
    return {place: count for place, count in np.ndenumerate(cm.to_numpy()) if count}


def crowded(seed):
    """Few places, sizes and scores, so that overlaps and scores tie, also at the threshold."""
    rng = np.random.default_rng(seed)

    def image(key, values):
        size, unit = rng.integers(12), (1, 0.1)[seed % 2]
        corners, sizes = rng.integers(3, size=(size, 2)), rng.choice([0, 2, 3, 4, 4, 6], (size, 2))
        return {
            "boxes": np.c_[corners, sizes] * unit,
            "labels": rng.integers(3, size=size),
            key: rng.choice(values, size),
        }

    return [
        [image(*side) for _ in range(12)]
        for side in (("scores", [0.2, 0.5, 0.9]), ("iscrowd", [0, 0, 0, 1]))
    ]


@pytest.mark.parametrize("iou", [0.25, 0.5, 0.75, 1])
def test_against_pycocotools(iou, monkeypatch):
    monkeypatch.setattr(limits, "BOX_PAIRS_AT_ONCE", 50)
    for seed in range(20):
        preds, targets = crowded(seed)
        cm = counted(preds, targets, iou=iou, box_format="xywh")
        expected = coco_outcomes(coco_matches(coco_evaluator(preds, targets, 3, iou)))
        assert np.array_equal(np.stack([cm.tp, cm.fp, cm.fn])[:, :3], expected), seed
        halves = [
            counted(preds[x], targets[x], iou=iou, box_format="xywh")
            for x in (slice(5), slice(5, None))
        ]
        assert sum(halves) == cm


def test_the_second_pass_takes_only_what_is_left():
    targets = found((A, 0), (C, 2))
    assert cells(counted([found((A, 1, 0.9), (B, 0, 0.1))], [targets])) == {
        (0, 0): 1,
        (1, 3): 1,
        (3, 2): 1,
    }
    assert cells(counted([found((A, 1, 0.5), (B, 2, 0.9))], [targets])) == {
        (2, 0): 1,
        (1, 3): 1,
        (3, 2): 1,
    }
    assert cells(counted([found((A, 2, 1))], [found((A, 0), (A, 1))])) == {(2, 1): 1, (3, 0): 1}


def test_a_crowd_absorbs_its_own_class_alone():
    targets = found(([0, 0, 99, 99], 0), (A, 2)) | {"iscrowd": [True, False]}
    cm = counted([found((A, 0, 0.9), (C, 1, 0.9), (C, 0, 0.1))], [targets], min_score=0.2)
    assert (cells(cm), cm.ignored) == ({(1, 3): 1, (3, 2): 1}, 1)


def test_frameworks_and_formats(framework):
    preds, targets = scenes(4, 10, 3, 3)
    for image in (*preds, *targets):
        image["boxes"] = image["boxes"].round()
    expected = counted(preds, targets, box_format="xywh")
    assert expected.tp.sum() > 0
    for form, shifts in {"xyxy": [[1, 0], [1, 1]], "cxcywh": [[1, 0.5], [0, 1]]}.items():

        def native(image, shifts=shifts):
            moved = (np.array(shifts) @ image["boxes"].reshape(-1, 2, 2)).reshape(-1, 4)
            return {key: framework(x) for key, x in (image | {"boxes": moved}).items()}

        assert counted(map(native, preds), map(native, targets), box_format=form) == expected


def test_images_without_boxes_and_named_classes():
    empty = {"boxes": np.zeros((0, 4)), "labels": [], "scores": []}
    cm = BoxConfusionMatrix(labels={1: "cat", 17: "dog"}, groups=["day", "night"])
    cm.update(
        [empty, found((A, "dog", 1)), {}],
        [found((A, 1)), {"boxes": [], "labels": []}, {}],
        group=["day", "night", "day"],
    )
    cm.update([], [], group=[])
    cm.update(found((A, 17, 1)), found((A, 17)), group="night")
    assert (cm.labels, cells(cm.group("night"))) == (
        ["cat", "dog", "background"],
        {(1, 1): 1, (1, 2): 1},
    )
    assert cm.report(by_group=True).to_dict()["precision/night"] == 0.5


def test_given_overlaps():
    preds = {"overlaps": [[0.6, 0.7], [0.4, 0.9]], "labels": [0, 1], "scores": [0.5, 0.4]}
    cm = counted([found((A, 2, 1)), preds], [found((B, 2)), {"labels": [0, 2]}])
    assert cells(cm) == {(2, 2): 1, (0, 0): 1, (1, 2): 1}
    for overlaps, words in (
        ([[0.5, 0.5]], r"shape \(2, 2\)"),
        ([[60, 0], [0, 0]], "between 0 and 1"),
        ([[math.nan, 0], [0, 0]], "NaN"),
    ):
        with pytest.raises(ValueError, match=words):
            counted([preds | {"overlaps": overlaps}], [{"labels": [0, 2]}])


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (([40, 40, 5, 5], 0, 1), 'box_format="xywh"'),
        (([0, 0, math.nan, 5], 0, 1), "not finite"),
        ((A, 3, 1), r"the label 3: the classes are 0\.\.2"),
        ((A, 0.5, 1), r"the label 0\.5"),
        ((A, 0, math.nan), "NaN"),
    ],
)
def test_invalid_boxes(bad, words):
    cm, batch = (
        BoxConfusionMatrix(3),
        ([found((A, 0, 1)), found(bad)], [found((A, 0)), found((C, 1))]),
    )
    with pytest.raises(InvalidLabelError, match=f"1 invalid prediction.*image 1.*{words}"):
        cm.update(*batch)
    assert cm.total == 0
    lenient = counted(*batch, on_invalid="skip")
    assert (cells(lenient), lenient.invalid) == ({(0, 0): 1, (3, 1): 1}, 1)
    if not math.isnan(bad[2]):
        assert counted([found((A, 0, 1))], [found(bad[:2])], on_invalid="skip").invalid == 1


def test_refusals_and_warnings():
    one, truth = found((A, 0, 1)), found((A, 0))
    for preds, targets, words in (
        ([one, one], [truth], "2 images"),
        ([truth], [one], "no 'scores'"),
        ([one | {"boxes": [A, B]}], [truth], r"shape \(1, 4\)"),
        ([np.ones((1, 6))], [truth], "a dict"),
    ):
        with pytest.raises((ValueError, TypeError), match=words):
            counted(preds, targets)
    with pytest.raises(ValueError, match="iou must be"):
        BoxConfusionMatrix(3, iou=50)
    with pytest.warns(UserWarning, match="none of 5 predicted boxes matches.*units"):
        counted([found((C, 0, 1))] * 5, [found(([0, 0, 0.5, 0.5], 0))] * 5)


def by_image(min_score):
    cm = BoxConfusionMatrix(3, box_format="xywh", groups=40, min_score=min_score)
    cm.update(*scenes(40, 10, 3, 3), group=np.arange(40))
    return cm


def test_reports_leave_the_background_out():
    cm = by_image(0)
    figures, (tp, fp) = cm.report(intervals=True, over="groups").to_dict(), (cm.tp[:3], cm.fp[:3])
    assert figures["precision/micro"] == pytest.approx(tp.sum() / 400)
    assert figures["precision/macro"] == pytest.approx((tp / (tp + fp)).mean())
    assert figures["f1_low/micro"] < figures["f1/micro"] < figures["f1_high/micro"]
    assert figures["support/macro"] == 120
    assert cm.report({"hits": lambda o: o.tp}).to_dict()["hits/macro"] == tp.mean()
    assert not [key for key in figures if "background" in key or "accuracy" in key]
    assert not any(hasattr(cm, name) for name in ("accuracy", "kappa", "tn"))
    for call in (
        lambda: cm.report(["mcc"]),
        lambda: metrics.specificity(cm.outcomes()),
    ):
        with pytest.raises(ValueError, match="needs true negatives"):
            call()


def test_one_class_has_intervals():
    cm = counted(*scenes(40, 10, 3, 1), num_classes=1, box_format="xywh")
    low, high = cm.interval("f1", average="macro", over="samples")
    assert 0 < low < cm.f1(average="macro") < high < 0.5


def test_compare_merge_and_store(tmp_path):
    a, b = by_image(0), by_image(0.6)
    figures = cmcore.compare(a, b, over="groups").to_dict()
    assert figures["difference/recall"] == pytest.approx(
        b.recall(average="macro") - a.recall(average="macro")
    )
    assert figures["difference_high/recall"] < 0
    assert (
        cmcore.compare(a, b).to_dict()["difference_high/recall"]
        == figures["difference_high/recall"]
    )
    a.save(tmp_path / "a.cmcore")
    assert (
        cmcore.load(tmp_path / "a.cmcore") == pickle.loads(pickle.dumps(a)) == a.all_reduce() == a
    )
    with pytest.raises(ValueError, match="IoU thresholds"):
        BoxConfusionMatrix(3) + BoxConfusionMatrix(3, iou=0.75)
    parts = [
        counted([found((A, 0, 1))], [{}], num_classes=1, labels=[name]) for name in ("dog", "cat")
    ]
    assert cells(cmcore.merge(parts)) == {(0, 2): 1, (1, 2): 1}


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    truth = {
        "images": [{"id": 7}, {"id": 9}],
        "categories": [{"id": 18, "name": "dog"}, {"id": 17, "name": "cat"}],
        "annotations": [
            {"image_id": 7, "category_id": label, "bbox": box} for label, box in ((17, A), (18, C))
        ],
    }
    rows = [(7, 17, B, 0.9), (9, 17, A, 0.3)]
    results = [
        dict(zip(("image_id", "category_id", "bbox", "score"), row, strict=True)) for row in rows
    ]

    def run(*words, results=results, status=0):
        (tmp_path / "t.json").write_text(json.dumps(truth), "utf-8-sig")
        (tmp_path / "d.json").write_text(json.dumps(results))
        assert main(["boxes", *words]) == status
        return capsys.readouterr()[status]

    def precision(*flags):
        return json.loads(run("t.json", "d.json", "--format", "json", *flags))["precision/cat"]

    assert [
        precision("--intervals"),
        precision("--min-score", "0.5"),
        precision("--iou", "0.9"),
    ] == [0.5, 1, 0]
    run("t.json", "d.json", "--save", "a.cmcore", "--plot", "a.png", "--html", "a.html")
    assert (main(["report", "a.cmcore"]), "micro avg" in capsys.readouterr().out) == (0, True)
    assert "the truth comes first" in run("d.json", "t.json", status=1)
    for change, words in (
        ({"image_id": 8}, "image 8"),
        ({"bbox": [1]}, "'[1]' as its bbox"),
        ({"score": None}, "no score"),
        ({"category_id": 1}, "the image 7 with the label 1"),
    ):
        assert words in run("t.json", "d.json", results=[results[0] | change], status=1)
