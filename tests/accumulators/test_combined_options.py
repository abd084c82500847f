"""Options that each work alone must also work together, through every way of copying counts."""

import itertools
import pickle

import numpy as np
import pytest

import cmcore
from cmcore import ConfusionMatrix, SpanConfusionMatrix
from tests import oracle

PREDS, TARGETS = oracle.labels(200, 5)
GROUP, NAMES = np.arange(200) % 3, list("abcde")


def copies(cm):
    restored = cm.copy()
    restored.reset()
    nothing = restored.copy()
    restored.load_state_dict(cm.state_dict())
    sums = [nothing + cm, cmcore.merge([cm, nothing]), cm.all_reduce()]
    return [
        cm,
        restored,
        pickle.loads(pickle.dumps(cm)),
        cm.copy(rows="true"),
        cm.to("numpy"),
        *sums,
    ]


@pytest.mark.parametrize(
    ("store", "keep_samples", "groups", "catch_all"),
    list(
        itertools.product(("dense", "sparse", "classwise"), (False, True), (None, 3), (None, "?"))
    ),
)
def test_matrices(store, keep_samples, groups, catch_all):
    options = {"labels": NAMES, "groups": groups, "catch_all": catch_all}
    preds = np.where(np.arange(200) % 9, PREDS, 7) if catch_all else PREDS
    plain, cm = (
        ConfusionMatrix(**options),
        ConfusionMatrix(**options, store=store, keep_samples=keep_samples),
    )
    wider = ConfusionMatrix(
        **options | {"labels": ["A", *NAMES]}, store=store, keep_samples=keep_samples
    )
    for counts in (plain, cm):
        counts.update(preds, TARGETS, group=groups and GROUP)
    for copy in copies(cm):
        assert (
            copy.report(by_group=bool(groups)).to_dict()
            == plain.report(by_group=bool(groups)).to_dict()
        )
        assert (copy.tn.tolist(), copy.total) == (plain.tn.tolist(), 200)
        assert copy.one_vs_rest("b") == plain.one_vs_rest("b")
        assert cmcore.merge([wider, copy]).fn.tolist() == [0, *plain.fn]
        if groups:
            assert copy.group(2).fp.tolist() == plain.group(2).fp.tolist()
        if keep_samples:
            assert copy.examples(true="b", n=None) == np.flatnonzero(TARGETS == 1).tolist()
        if store != "classwise":
            assert (
                copy.copy(rows="pred").to_html().partition('"examples"')[0]
                == plain.to_html().partition('"examples"')[0]
            )


@pytest.mark.parametrize(
    ("store", "groups"), list(itertools.product(("dense", "sparse"), (None, 3)))
)
def test_spans(store, groups):
    tags = [f"S-{name}" for name in NAMES[:4]] + ["O"]
    plain, cm = (SpanConfusionMatrix(tags=tags, groups=groups, store=x) for x in ("dense", store))
    for counts in (plain, cm):
        counts.update(PREDS[:, None], TARGETS[:, None], group=groups and GROUP)
    for copy in copies(cm):
        found, expected = (x.report(intervals=True, over="samples") for x in (copy, plain))
        assert found.to_dict() == expected.to_dict()
        assert (copy.fp.tolist(), copy.most_confused()) == (
            plain.fp.tolist(),
            plain.most_confused(),
        )
        assert np.array_equal(copy.copy(rows="pred").normalized("true"), plain.normalized("true"))
