"""COCO's twelve figures, and the files of detectors and taggers."""

import contextlib
import copy
import io
import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cmcore
from cmcore import BoxConfusionMatrix, SpanConfusionMatrix
from cmcore._cli import main

KEYS = ["ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"]
KEYS += ["ar1", "ar10", "ar100", "ar_small", "ar_medium", "ar_large"]


def of_pycocotools(results, truth):
    with contextlib.redirect_stdout(io.StringIO()):
        known = COCO()
        known.dataset = copy.deepcopy(truth) | {"info": {}}
        known.createIndex()
        evaluator = COCOeval(known, known.loadRes(copy.deepcopy(results)), "bbox")
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return dict(zip(KEYS, np.where(evaluator.stats < 0, np.nan, evaluator.stats), strict=True))


def crowded(seed, most=14):
    """Few places, sizes and scores, so that all of them tie, also at the limits of the sizes."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(50)[:6].tolist()

    def boxes(number):
        for image in ids:
            for _ in range(rng.integers(number)):
                box = [*rng.choice([0, 4, 8], 2), *rng.choice([24, 32, 40, 96, 100], 2)]
                yield {
                    "image_id": image,
                    "category_id": int(rng.choice([1, 7])),
                    "bbox": list(map(int, box)),
                }

    annotations = [
        x
        | {
            "id": n,
            "iscrowd": int(rng.random() < 0.15),
            "area": x["bbox"][2] * x["bbox"][3] * rng.choice([0.5, 1.0]).item(),
        }
        for n, x in enumerate(boxes(14), 1)
    ]
    results = [x | {"score": rng.choice([0.2, 0.5, 0.9]).item()} for x in boxes(most)]
    categories = [{"id": x, "name": f"class {x}"} for x in (1, 7, 9)]
    images = [{"id": x, "file_name": f"val/{1000 + n:06}.jpg"} for n, x in enumerate(ids)]
    return results, {"images": images, "categories": categories, "annotations": annotations}


def summary(results, truth, **options):
    return pytest.approx(
        cmcore.coco_summary(preds=results, targets=truth, **options), abs=1e-9, nan_ok=True
    )


@pytest.mark.parametrize("most", [14, 400])
def test_against_pycocotools(most):
    for seed in range(12 if most < 100 else 3):
        results, truth = crowded(seed, most)
        assert of_pycocotools(results, truth) == summary(results, truth), seed


def test_paths_and_images_dicts_give_the_same(tmp_path, capsys):
    results, truth = crowded(0)
    paths = [tmp_path / "results.json", tmp_path / "truth.json"]
    for path, content in zip(paths, (results, truth), strict=True):
        path.write_text(json.dumps(content))
    expected = of_pycocotools(results, truth)
    assert expected == summary(*paths)

    def by_image(entries, **fields):
        fields |= {"boxes": "bbox", "labels": "category_id"}
        return [
            {"image_id": image["id"]}
            | {
                key: [x[name] for x in entries if x["image_id"] == image["id"]]
                for key, name in fields.items()
            }
            for image in truth["images"]
        ]

    sides = (
        by_image(results, scores="score"),
        by_image(truth["annotations"], area="area", iscrowd="iscrowd"),
    )
    assert expected == summary(*sides, box_format="xywh")
    cm = BoxConfusionMatrix.from_files(preds=paths[0], targets=paths[1])
    assert cm.average_precision(average="macro") == pytest.approx(expected["ap50"])
    words = ["boxes", str(paths[1]), str(paths[0])]
    assert main([*words, "--require", "ap>0.99"]) == 3
    assert f"AP75: {expected['ap75']:.3f}" in capsys.readouterr().out


def test_unknown_categories_are_refused_or_else_skipped_as_by_pycocotools():
    results, truth = crowded(1)
    results[0]["category_id"] = 3
    with pytest.raises(cmcore.InvalidLabelError, match="label 3"):
        summary(results, truth)
    assert of_pycocotools(results, truth) == summary(results, truth, on_invalid="skip")


def test_no_detections_give_zeros():
    assert cmcore.coco_summary(preds=[], targets=crowded(0)[1])["ap"] == 0


@pytest.mark.parametrize("has_names", [False, True])
def test_ultralytics_results_pair_by_file_name(has_names):
    results, truth = crowded(2)
    stems = {x["id"]: x["file_name"][4:-4] for x in truth["images"]}
    theirs = [
        x
        | {"image_id": int(stems[x["image_id"]])}
        | ({"file_name": stems[x["image_id"]] + ".jpg"} if has_names else {})
        for x in results
    ]
    assert of_pycocotools(results, truth) == summary(theirs, truth)


def test_ultralytics_numbers_and_rotated_boxes_are_refused():
    box = {"image_id": 1, "bbox": [0, 0, 5, 5]}
    truth = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}],
        "annotations": [box | {"category_id": 0}],
    }
    found = box | {"image_id": "a", "file_name": "a.jpg", "category_id": 1, "score": 0.9}
    with pytest.raises(ValueError, match="subtract 1"):
        summary([found], truth)
    found["category_id"] = 0
    assert cmcore.coco_summary(preds=[found], targets=truth)["ap"] == 1
    with pytest.raises(ValueError, match="overlaps"):
        summary([found | {"rbox": [1, 1, 2, 2, 0.5]}], truth)


def yolo(folder, truth, found):
    for name, text in (("truth", truth), ("found", found)):
        (folder / name).mkdir(exist_ok=True)
        (folder / name / "a.txt").write_text(text)
    return {"preds": folder / "found", "targets": folder / "truth"}


@pytest.mark.parametrize(
    "truth",
    [
        "0 .3 .4 .2 .4\n",
        "0 .3 .4 .2 .4\n0 .3 .4 .2 .4\n",  # of which Ultralytics keeps one
        "0 .2 .2 .4 .3 .3 .6\n",
        "0 .2 .2 .4 .2 .4 .6 .2 .6\n",
    ],
)
@pytest.mark.parametrize("found", ["0 .3 .4 .2 .4 .9\n", "0 .2 .2 .4 .3 .3 .6 .9\n"])
def test_yolo_polygons_stand_for_their_boxes(tmp_path, truth, found):
    sides = yolo(tmp_path, truth, found)
    assert BoxConfusionMatrix.from_files(**sides).to_numpy().tolist() == [[1, 0], [0, 0]]
    figures = cmcore.coco_summary(**sides)
    assert figures["ap"] == 1
    assert np.isnan(figures["ap_small"])


def test_rotated_yolo_boxes_are_refused(tmp_path):
    with pytest.raises(cmcore.InputError, match="overlaps"):
        BoxConfusionMatrix.from_files(**yolo(tmp_path, "0 .5 .2 .7 .4 .5 .6 .3 .4\n", ""))


def test_conll_lines_may_end_in_a_confidence(tmp_path):
    (tmp_path / "a.txt").write_text("Rome B-LOC B-PER 0.61\nin O O 1\n1999 O O 9e-1\n")
    cm = SpanConfusionMatrix.from_files(tmp_path / "a.txt")
    assert cm.most_confused() == [("LOC", "PER", 1)]


def test_inclusive_ends_get_their_cure():
    with pytest.raises(ValueError, match="add 1"):
        SpanConfusionMatrix.from_data(preds=[[(1, 1, "PER")]], targets=[[(1, 1, "PER")]])
