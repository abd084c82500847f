"""Pairs of options, and whether their counts may be combined."""

from cmcore import ConfusionMatrix as CM
from cmcore import MultilabelConfusionMatrix as Tags
from cmcore import ThresholdSweep as Sweep


def counted(accumulator, preds=(1, 0), targets=(1, 1), **others):
    accumulator.update(preds, targets, **others)
    return accumulator


def combinable(**place):
    """name -> (a, b, the total of their sum)"""
    plain = counted(CM(2, **place))
    return {
        "rows": (plain, counted(CM(2, rows="true", **place)), 4),
        "threshold": (
            counted(CM(2, threshold=0.3, **place)),
            counted(CM(2, threshold=0.6, **place)),
            4,
        ),
        "ignored value": (plain, counted(CM(2, ignore_index=9, **place)), 4),
        "stores": (plain, counted(CM(2, store="classwise", **place)), 4),
        "weighted": (plain, counted(CM(2, weighted=True, **place), weights=[0.5, 1]), 3.5),
        "on_invalid": (plain, counted(CM(2, on_invalid="skip", **place), preds=[1, 7]), 3),
        "label thresholds": (
            counted(Tags(1, threshold=0.2, **place), [[0.5]], [[1]]),
            counted(Tags(1, **place), [[1]], [[1]]),
            2,
        ),
    }


def clashing(**place):
    """what differs -> (a, b)"""
    plain = CM(2, **place)
    return {
        "kinds": (plain, Tags(2, **place)),
        "classes": (plain, CM(labels=["a", "b"], **place)),
        "groups": (plain, CM(2, groups=1, **place)),
        "ignored classes": (plain, CM(2, ignore_index=1, **place)),
        "thresholds": (Sweep([0.1, 0.2], **place), Sweep([0.1, 0.3], **place)),
        "classes taken against the rest": (Sweep(3, **place), Sweep(3, 2, **place)),
    }
