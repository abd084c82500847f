import pytest

import cmcore
from cmcore import ConfusionMatrix

SCORES = [[0.4, 0.6], [0.9, 0.1], [0.2, 0.8], [0.3, 0.7], [0.0, 1.0]]


@pytest.mark.parametrize("store", ["dense", "sparse", "classwise"])
def test_the_most_confident_come_first(framework, store):
    cm = ConfusionMatrix(
        labels=["cat", "dog"], keep_samples=True, store=store, ignore_index=9, groups=2
    )
    framework.update(cm, SCORES, [0, 0, 0, 1, 9], group=[0, 1, 1, 0, 0])
    assert cm.examples(true="cat", predicted="dog") == [2, 0]
    assert (cm.examples(true="cat"), cm.examples(predicted=1, n=2)) == ([1, 2, 0], [2, 3])
    assert (cm.examples(n=None), cm.examples(true=1, predicted=0)) == ([1, 2, 3, 0], [])
    assert cm.group(1).examples(predicted="dog") == [2]


def test_labels_keep_their_order_and_thresholds_go_by_distance():
    cm = ConfusionMatrix.from_data(
        preds=["a", "?", "?"], targets=["a"] * 3, ids=["z", "y", "x"], catch_all="other"
    )
    assert cm.examples(predicted="other") == ["y", "x"]
    cm = ConfusionMatrix.from_data(
        preds=[0.4, 0.1, 0.6, 0.8], targets=[1, 1, 0, 0], ids=list("abcd"), threshold=0.5
    )
    assert (cm.examples(true=1), cm.examples(true=0)) == (["b", "a"], ["d", "c"])
    with pytest.raises(ValueError, match="keep_samples=True"):
        ConfusionMatrix(2).examples()
    with pytest.raises(ValueError, match="no class 'cow'"):
        cm.examples(true="cow")


def test_examples_of_boxes_and_spans_say_where_they_are():
    found = {"boxes": [[0, 0, 9, 9], [20, 0, 9, 9], [40, 0, 9, 9]], "labels": [0, 0, 0]}
    found["scores"] = [0.9, 0.3, 0.7]
    truth = {"boxes": [[0, 0, 9, 8], [60, 0, 5, 5]], "labels": [0, 0]}
    cm = cmcore.BoxConfusionMatrix(1, box_format="xywh", keep_samples=True)
    cm.update([{}, found], [{}, truth])
    assert cm.examples(true="background") == [(1, (40, 0, 9, 9)), (1, (20, 0, 9, 9))]
    assert cm.examples(predicted="background") == [(1, (60, 0, 5, 5))]
    spans = cmcore.SpanConfusionMatrix(tags=["O", "B-PER", "I-PER"], keep_samples=True)
    spans.update([[0, 0], [0, 1, 0, 2, 0]], [[0, 0], [-100, 1, -100, 2, 1]], ids=["a", "b"])
    assert spans.examples(true="PER", predicted="PER") == [("b", 1, 4)]
    assert spans.examples(predicted="background") == [("b", 4, 5)]
