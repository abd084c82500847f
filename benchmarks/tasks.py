"""Races for boxes, spans, top-k and multilabel sweeps, on the CPU."""

from __future__ import annotations

import contextlib
import functools
import io
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cmcore
from benchmarks.data import Settings
from benchmarks.harness import Contender, Race, Target

Images = list[dict[str, Any]]
_TYPES = ("LOC", "MISC", "ORG", "PER")
TAGS = ["O", *(f"{prefix}-{name}" for name in _TYPES for prefix in "BI")]


def scenes(images: int, detections: int, truths: int, classes: int) -> tuple[Images, Images]:
    """Boxes as xywh. A fifth of the detections lie near a truth, mostly with its class."""
    rng, preds, targets = np.random.default_rng(0), [], []
    for _ in range(images):
        real, found = (
            np.c_[rng.uniform(0, 500, (size, 2)), rng.uniform(20, 150, (size, 2))]
            for size in (truths, detections)
        )
        true, said = rng.integers(classes, size=truths), rng.integers(classes, size=detections)
        near = rng.integers(truths, size=detections // 5)
        found[: near.size] = real[near] * rng.uniform(0.95, 1.05, (near.size, 4))
        said[: near.size] = np.where(rng.random(near.size) < 0.8, true[near], said[: near.size])
        preds.append({"boxes": found, "labels": said, "scores": rng.random(detections)})
        targets.append({"boxes": real, "labels": true})
    return preds, targets


def coco_evaluator(preds: Images, targets: Images, classes: int, iou: float) -> Any:
    """At one threshold and one range of areas, without a cap on detections."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def indexed(images: Images) -> Any:
        entries = [
            {
                "image_id": number,
                "bbox": box,
                "category_id": label,
                "score": score,
                "iscrowd": is_crowd,
                "area": 1,
            }
            for number, image in enumerate(images)
            for box, label, score, is_crowd in zip(
                image["boxes"].tolist(),
                *(
                    image.get(key, 0 * image["labels"]).tolist()
                    for key in ("labels", "scores", "iscrowd")
                ),
                strict=True,
            )
        ]
        coco = COCO()
        coco.dataset = {
            "images": [{"id": number} for number in range(len(images))],
            "categories": [{"id": label} for label in range(classes)],
            "annotations": [entry | {"id": number} for number, entry in enumerate(entries, 1)],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        evaluator = COCOeval(indexed(targets), indexed(preds), "bbox")
    settings = evaluator.params
    settings.iouThrs, settings.maxDets, settings.areaRng = np.array([iou]), [10**9], [[0, 1e10]]
    return evaluator


def coco_matches(evaluator: Any) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        evaluator.evaluate()
    return evaluator


def coco_outcomes(evaluator: Any) -> Any:
    """Rows of TP, FP and FN by class."""
    counts = np.zeros((3, len(evaluator.params.catIds)), np.int64)
    for image in filter(None, evaluator.evalImgs):
        is_matched, is_counted = image["dtMatches"][0] > 0, ~image["dtIgnore"][0].astype(bool)
        is_missed = (image["gtMatches"][0] == 0) & (image["gtIgnore"] == 0)
        found = is_matched & is_counted, ~is_matched & is_counted, is_missed
        counts[:, image["category_id"]] += [flags.sum() for flags in found]
    return counts


def coco_areas(evaluator: Any) -> Any:
    """Each class's average precision."""
    with contextlib.redirect_stdout(io.StringIO()):
        coco_matches(evaluator).accumulate()
    areas = evaluator.eval["precision"][0, :, :, 0, 0].mean(0)
    return np.where(areas < 0, np.nan, areas)


def box_areas(settings: Settings) -> Iterator[Race]:
    if not settings.has("pycocotools"):
        return
    size, rng = 3000 // settings.shrink, np.random.default_rng(0)
    pile = [
        [{"boxes": rng.uniform(95, 105, (size, 4)), "labels": rng.integers(2, size=size)} | own]
        for own in ({"scores": rng.random(size)}, {})
    ]
    for title, (preds, targets), classes, ratio in (
        (f"{size // 3:,} images of 100 detections", scenes(size // 3, 100, 7, 80), 80, 20),
        (f"{size:,} boxes piled in one image", pile, 2, None),
    ):
        given = {"preds": preds, "targets": targets, "num_classes": classes, "box_format": "xywh"}

        def ours(_: None, given: Any = given) -> Any:
            cm = cmcore.BoxConfusionMatrix.from_data(
                **given, keep_samples=True, max_detections=None
            )
            return cm.average_precision(average="macro")

        evaluator = functools.partial(coco_evaluator, preds, targets, classes, 0.5)
        expected = np.nanmean(coco_areas(evaluator()))
        contenders = [
            Contender("cmcore", ours, expected, tolerance=1e-9),
            Contender("pycocotools", coco_areas, expected, np.nanmean, evaluator),
        ]
        yield Race(
            f"average precision of {title}", contenders, [Target("cmcore", "pycocotools", ratio)]
        )


def coco_figures(settings: Settings) -> Iterator[Race]:
    """From the two files to the twelve figures."""
    if not settings.has("pycocotools"):
        return
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    images = 5000 // settings.shrink
    evaluator = coco_evaluator(*scenes(images, 100, 7, 80), 80, 0.5)
    truth, found = evaluator.cocoGt.dataset | {"info": {}}, evaluator.cocoDt.dataset["annotations"]
    truth["categories"] = [x | {"name": f"class {x['id']}"} for x in truth["categories"]]
    truth["annotations"] = [x | {"area": x["bbox"][2] * x["bbox"][3]} for x in truth["annotations"]]
    results = [{key: x[key] for key in ("image_id", "category_id", "bbox", "score")} for x in found]
    with tempfile.TemporaryDirectory() as folder:
        paths = {"preds": Path(folder, "results.json"), "targets": Path(folder, "truth.json")}
        for path, content in zip(paths.values(), (results, truth), strict=True):
            path.write_text(json.dumps(content))

        def theirs(_: None) -> Any:
            with contextlib.redirect_stdout(io.StringIO()):
                known = COCO(paths["targets"])
                evaluator = COCOeval(known, known.loadRes(str(paths["preds"])), "bbox")
                evaluator.evaluate()
                evaluator.accumulate()
                evaluator.summarize()
            return evaluator.stats

        def ours(_: None) -> Any:
            figures = cmcore.coco_summary(preds=paths["preds"], targets=paths["targets"])
            return np.nan_to_num(list(figures.values()), nan=-1)

        expected = ours(None)
        contenders = [
            Contender("cmcore", ours, expected),
            Contender("pycocotools", theirs, expected, tolerance=1e-9),
        ]
        title = f"COCO's summary of {images:,} images of 100 detections, from files"
        yield Race(title, contenders, [Target("cmcore", "pycocotools", 10)], is_long=True)


def _counted(accumulator: Any, *batch: Any) -> Any:
    accumulator.update(*batch)
    return accumulator


def boxes(settings: Settings) -> Iterator[Race]:
    if not settings.has("pycocotools"):
        return
    images, classes = 1000 // settings.shrink, 80
    preds, targets = scenes(images, 100, 7, classes)
    evaluator = functools.partial(coco_evaluator, preds, targets, classes, 0.5)
    expected = coco_outcomes(coco_matches(evaluator()))
    contenders = [Contender("pycocotools", coco_matches, expected, coco_outcomes, evaluator)]
    for framework in settings.frameworks:
        batch = [
            [{key: settings.native(framework, x) for key, x in image.items()} for image in side]
            for side in (preds, targets)
        ]
        contenders.append(
            Contender(
                f"cmcore {framework}",
                lambda cm, batch=batch: _counted(cm, *batch),  # type: ignore[misc]
                expected,
                lambda cm: np.stack([cm.tp, cm.fp, cm.fn])[:, :-1],
                lambda: cmcore.BoxConfusionMatrix(classes, box_format="xywh", min_score=0),
            )
        )
    if settings.has("supervision"):
        import supervision

        found, real = (
            [
                np.c_[
                    x["boxes"][:, :2],
                    x["boxes"][:, :2] + x["boxes"][:, 2:],
                    *(x[key] for key in keys),
                ]
                for x in side
            ]
            for side, keys in ((preds, ("labels", "scores")), (targets, ("labels",)))
        )
        names, count = list(map(str, range(classes))), supervision.ConfusionMatrix.from_tensors
        # Its matching is not COCO's, so only each class's number of truths can be checked.
        contenders.append(
            Contender(
                "supervision",
                lambda _: count(found, real, names, conf_threshold=0, iou_threshold=0.5),
                expected[0] + expected[2],
                lambda cm: cm.matrix.sum(1)[:-1],
            )
        )
    goals = [Target("cmcore numpy", "pycocotools", 30), Target("cmcore numpy", "supervision", 2)]
    yield Race(f"{images:,} images of 100 detections and 7 truths", contenders, goals)


def tag_ids(sentences: int, length: int) -> tuple[Any, Any]:
    """A sixth of the tokens begin a span, and a twentieth of the predicted tags are random."""
    rng, shape = np.random.default_rng(0), (sentences, length)
    targets = np.where(rng.random(shape) < 1 / 6, 1 + 2 * rng.integers(len(_TYPES), size=shape), 0)
    goes_on = (targets[:, :-1] > 0) & (rng.random(shape)[:, 1:] < 0.5)
    targets[:, 1:] = np.where(goes_on, targets[:, :-1] + 1, targets[:, 1:])
    return np.where(rng.random(shape) < 0.05, rng.integers(len(TAGS), size=shape), targets), targets


def spans(settings: Settings) -> Iterator[Race]:
    if not settings.has("seqeval"):
        return
    from seqeval.metrics import classification_report

    ids = tag_ids(40_000 // settings.shrink, 25)
    texts = [np.array(TAGS, object)[side].tolist() for side in ids]

    def by_seqeval(_: None) -> list[float]:
        report = classification_report(texts[1], texts[0], output_dict=True)
        return [report[name]["f1-score"] for name in _TYPES]

    def ours(name: str, batch: Any) -> Contender:
        def run(cm: Any) -> list[float]:
            figures = _counted(cm, *batch).report().to_dict()
            return [figures[f"f1/{name}"] for name in _TYPES]

        return Contender(
            name,
            run,
            expected,
            set_up=lambda: cmcore.SpanConfusionMatrix(tags=TAGS),
            tolerance=1e-12,
        )

    expected = by_seqeval(None)
    contenders = [
        ours("cmcore text", texts),
        ours("cmcore ids", ids),
        Contender("seqeval", by_seqeval, expected),
    ]
    goals = [Target("cmcore text", "seqeval", 20), Target("cmcore ids", "seqeval", 100)]
    yield Race(f"a report on the spans of {ids[0].size:,} tokens", contenders, goals)


def top_k(settings: Settings) -> Iterator[Race]:
    for shape in ((50_000, 1000), (2**21, 10), (8 * 64, 19, 512, 16)):
        yield _top_five(
            settings, (shape[0] // settings.shrink, *shape[1:]), is_headline=shape[1] == 1000
        )


def _top_five(settings: Settings, shape: tuple[int, ...], is_headline: bool) -> Race:
    rng, classes = np.random.default_rng(0), shape[1]
    scores = rng.random(shape, np.float32)
    targets = rng.integers(classes, size=(shape[0], *shape[2:]))

    def by_hand(_: None) -> Any:
        return ((scores > np.take_along_axis(scores, targets[:, None], 1)).sum(1) < 5).mean()

    def updating(name: str, make: Any, framework: str, read: str) -> Contender:
        batch = [settings.native(framework, x) for x in (scores, targets)]

        def run(metric: Any) -> float:
            return float(getattr(_counted(metric, *batch), read)())

        return Contender(name, run, expected, set_up=make, tolerance=1e-5)

    expected = by_hand(None)
    contenders = [Contender("NumPy by hand, unchecked", by_hand, expected)]
    contenders += [
        updating(f"cmcore {framework}", lambda: cmcore.TopK(classes), framework, "accuracy")
        for framework in settings.frameworks
    ]
    if is_headline and settings.has("torchmetrics"):
        from torchmetrics.classification import MulticlassAccuracy

        make = functools.partial(MulticlassAccuracy, classes, 5, "micro", validate_args=False)
        contenders.append(updating("library: torchmetrics", make, "torch", "compute"))
    if is_headline and settings.has("torcheval"):
        from torcheval import metrics

        make = functools.partial(metrics.MulticlassAccuracy, k=5)
        contenders.append(updating("library: torcheval", make, "torch", "compute"))
    if is_headline and settings.has("sklearn"):
        from sklearn.metrics import top_k_accuracy_score

        score = functools.partial(top_k_accuracy_score, targets, scores, k=5, labels=range(classes))
        contenders.append(
            Contender("library: scikit-learn", lambda _: score(), expected, tolerance=1e-9)
        )
    goals = [
        Target("cmcore numpy", "by hand", 1),
        Target("cmcore numpy", "library", 10),
        Target("cmcore torch", "library", 10),
    ]
    return Race(
        f"top-5 accuracy of float32 scores {shape}",
        contenders,
        goals,
        targets.size,
        scores.nbytes + targets.nbytes,
    )


def multilabel_sweep(settings: Settings) -> Iterator[Race]:
    if not settings.has("torchmetrics"):
        return
    from torchmetrics.classification import MultilabelAveragePrecision

    rng, shape = np.random.default_rng(0), (10_000 // settings.shrink, 80)
    scores = rng.random(shape, np.float32)
    batch = [
        settings.native("torch", x) for x in (scores, (rng.random(shape) < scores).astype(int))
    ]

    def ours(sweep: Any) -> float:
        return float(_counted(sweep, *batch).average_precision(average="macro"))

    def theirs(metric: Any) -> float:
        return float(_counted(metric, *batch).compute())

    make = functools.partial(MultilabelAveragePrecision, 80, thresholds=200, validate_args=False)
    expected, sweep = (
        theirs(make()),
        functools.partial(cmcore.ThresholdSweep, 200, 80, multilabel=True),
    )
    contenders = [
        Contender("cmcore", ours, expected, set_up=sweep, tolerance=1e-5),
        Contender("torchmetrics, validate_args=False", theirs, expected, set_up=make),
    ]
    yield Race(
        f"mAP of multilabel scores {shape} at 200 thresholds",
        contenders,
        [Target("cmcore", "torchmetrics")],
    )
