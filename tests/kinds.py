"""Each kind of count, with samples for it and their outcomes by a plain loop."""

import collections
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import cmcore

NAMES, CUTS, K = ["ant", "bee", "cat", "dog"], [0.25, 0.5, 0.75], 2
SIZE = 60


class Kind(NamedTuple):
    make: type
    options: dict
    draw: Callable  # (rng, whether the model is good) -> one sample's prediction, from its target
    draw_target: Callable
    # (pred, target) -> (step, class, whether it was said, whether it is true) for each question.
    # A step is a threshold's place, or k - 1.
    answers: Callable
    steps: int = 0
    is_tensors: bool = True

    def samples(self, model=0, size=SIZE):
        """(preds, targets). All models have the same targets."""
        rng = np.random.default_rng(0)
        targets = [self.draw_target(rng) for _ in range(size)]
        rng = np.random.default_rng(1 + model)
        return [self.draw(rng, target) for target in targets], targets

    def outcomes(self, preds, targets):
        """{"tp": ..., "fp": ..., "fn": ...}, each by step if there are steps, and by class."""
        seen = collections.Counter(
            answer for pair in zip(preds, targets, strict=True) for answer in self.answers(*pair)
        )
        size = 2 if self is KINDS["binary sweep"] else len(NAMES)
        shape = (self.steps, size) if self.steps else (size,)
        return {
            name: np.reshape(
                [seen[step, c, *cell] for step in range(self.steps or 1) for c in range(size)],
                shape,
            )
            for name, cell in {"tp": (True, True), "fp": (True, False), "fn": (False, True)}.items()
        }


def one_class(rng):
    return int(rng.integers(4))


def some_labels(rng):
    return rng.integers(2, size=4).tolist()


def scores_for(rng, truths):
    """In 64ths, which every float holds."""
    return [(int(rng.integers(40)) + 24 * int(truth)) / 64 for truth in truths]


def class_scores(rng, target):
    return scores_for(rng, [c == target for c in range(4)])


def at_cuts(scores, truths):
    return [
        (step, c, score >= cut, bool(truth))
        for step, cut in enumerate(CUTS)
        for c, (score, truth) in enumerate(zip(scores, truths, strict=True))
    ]


def binary_answers(score, target):
    return [
        (step, c, (score >= cut) == c, target == c) for step, cut in enumerate(CUTS) for c in (0, 1)
    ]


def top_answers(scores, target):
    rank = sorted(range(4), key=lambda c: -scores[c]).index(target)
    return [(step, target, rank <= step, True) for step in range(K)]


def slots(rng):
    """Three places, far apart, each with a class or empty."""
    return rng.integers(-1, 4, size=3).tolist()


def guessed(rng, places):
    return [x if rng.random() < 0.6 else int(rng.integers(-1, 4)) for x in places]


def slot_answers(said, true):
    return [(0, c, p == c, t == c) for p, t in zip(said, true, strict=True) for c in range(4)]


def as_image(places):
    used = [place for place, c in enumerate(places) if c >= 0]
    boxes = [[20 * place, 0, 20 * place + 9, 9] for place in used]
    return {"boxes": boxes, "labels": [NAMES[places[x]] for x in used], "scores": [0.5] * len(used)}


def of_image(image):
    found = {
        box[0] // 20: NAMES.index(x) for box, x in zip(image["boxes"], image["labels"], strict=True)
    }
    return [found.get(place, -1) for place in range(3)]


def as_sentence(places):
    return ["O" if c < 0 else f"B-{NAMES[c]}" for c in places]


def of_sentence(tags):
    return [-1 if tag == "O" else NAMES.index(tag[2:]) for tag in tags]


def matched(make, wrap, unwrap):
    return Kind(
        make,
        {"labels": NAMES},
        lambda rng, target: wrap(guessed(rng, unwrap(target))),
        lambda rng: wrap(slots(rng)),
        lambda pred, target: slot_answers(unwrap(pred), unwrap(target)),
        is_tensors=False,
    )


KINDS = {
    "matrix": Kind(
        cmcore.ConfusionMatrix,
        {"labels": NAMES},
        class_scores,
        one_class,
        lambda scores, target: slot_answers([scores.index(max(scores))], [target]),
    ),
    "multilabel": Kind(
        cmcore.MultilabelConfusionMatrix,
        {"labels": NAMES, "threshold": 0.5},
        scores_for,
        some_labels,
        lambda scores, truths: [(0, *x[1:]) for x in at_cuts(scores, truths) if x[0] == 1],
    ),
    "binary sweep": Kind(
        cmcore.ThresholdSweep,
        {"thresholds": CUTS},
        lambda rng, target: scores_for(rng, [target])[0],
        lambda rng: int(rng.integers(2)),
        binary_answers,
        len(CUTS),
    ),
    "sweep of classes": Kind(
        cmcore.ThresholdSweep,
        {"thresholds": CUTS, "labels": NAMES},
        class_scores,
        one_class,
        lambda scores, target: at_cuts(scores, [c == target for c in range(4)]),
        len(CUTS),
    ),
    "multilabel sweep": Kind(
        cmcore.ThresholdSweep,
        {"thresholds": CUTS, "labels": NAMES, "multilabel": True},
        scores_for,
        some_labels,
        at_cuts,
        len(CUTS),
    ),
    "top-k": Kind(cmcore.TopK, {"labels": NAMES, "k": K}, class_scores, one_class, top_answers, K),
    "boxes": matched(cmcore.BoxConfusionMatrix, as_image, of_image),
    "spans": matched(cmcore.SpanConfusionMatrix, as_sentence, of_sentence),
}
