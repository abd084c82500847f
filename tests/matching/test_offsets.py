"""Spans that are given by their ends."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from seqeval.metrics.sequence_labeling import get_entities

from benchmarks.tasks import TAGS, tag_ids
from cmcore import InvalidLabelError, SpanConfusionMatrix

PREDS, TARGETS = (np.array(TAGS)[side].tolist() for side in tag_ids(60, 6))


def spacy_doc(spans):
    return SimpleNamespace(
        ents=tuple(SimpleNamespace(start_char=a, end_char=b, label_=x) for a, b, x in spans)
    )


FORMS = {
    "tuples": list,
    "lists": lambda spans: [[np.int64(a), float(b), x] for a, b, x in spans],
    "pipeline": lambda spans: [
        {"entity_group": x, "score": np.float32(0.5), "start": a, "end": b} for a, b, x in spans
    ],
    "spaCy": spacy_doc,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("container", [list, pd.Series])
def test_offsets_count_as_tags_do(form, container):
    preds, targets = (
        [[(a, b + 1, x) for x, a, b in get_entities(tags)] for tags in side]
        for side in (PREDS, TARGETS)
    )
    given = {"group": np.arange(60) % 3, "keep_samples": True}
    cm = SpanConfusionMatrix.from_data(
        preds=container([FORMS[form](x) for x in preds]), targets=targets, **given
    )
    by_tags = SpanConfusionMatrix.from_data(preds=PREDS, targets=TARGETS, **given)
    assert cm == by_tags
    assert sorted(cm.examples(predicted="background", n=None)) == sorted(
        by_tags.examples(predicted="background", n=None)
    )


def test_one_sentence_nested_spans_and_repeats():
    cm = SpanConfusionMatrix(["LOC", "ORG", "PER"])
    cm.update(
        [(0, 5, "PER"), (0, 5, "ORG"), (0, 5, "ORG"), (2, 5, "LOC")], [(0, 5, "ORG"), (0, 5, "LOC")]
    )
    assert [x[:-1].tolist() for x in (cm.tp, cm.fp, cm.fn)] == [[0, 1, 0], [1, 1, 1], [1, 0, 0]]
    cm.update([], [(0, 5, "PER")])
    cm.update([[], []], [[], [(1, 2, "PER")]])
    assert cm.fn[2] == 2


@pytest.mark.parametrize(
    ("span", "message"),
    [
        ((5, 5, "PER"), "start before the end"),
        ((0, 5, "GPE"), "the types are"),
        ({"entity": "B-PER", "start": 0, "end": 2}, "aggregation_strategy"),
        ({"entity_group": "PER", "start": None, "end": None}, "whole numbers"),
    ],
)
def test_invalid_spans(span, message):
    batch = [[], [span, (7, 9, "PER")]], [[(0, 1, "PER")], [(7, 9, "PER")]]
    with pytest.raises(InvalidLabelError, match=f"prediction in sentence 1.*{message}"):
        SpanConfusionMatrix(["PER"]).update(*batch)
    (cm := SpanConfusionMatrix(["PER"], on_invalid="skip")).update(*batch)
    assert (cm.invalid, cm.tp[0], cm.fn[0]) == (1, 1, 1)
    with pytest.raises(TypeError, match="sentence 0 of preds must be a list of"):
        cm.update([["B-PER"]], [[(0, 1, "PER")]])
