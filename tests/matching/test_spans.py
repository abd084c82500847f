import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import seqeval.scheme
from seqeval.metrics.sequence_labeling import get_entities

import cmcore
from cmcore import InvalidLabelError, SpanConfusionMatrix

TYPES = ["PER", "WORK-OF-ART"]
TAGS = ["O", "B-PER", "I-PER", "B-WORK-OF-ART", "I-WORK-OF-ART"]


def sentences(prefixes, seed):
    rng, tags = np.random.default_rng(seed), ["O", *(f"{p}-{t}" for p in prefixes for t in TYPES)]
    targets = [rng.choice(tags, rng.integers(9)).tolist() for _ in range(300)]
    return [
        [str(rng.choice(tags)) if rng.random() < 0.3 else x for x in line] for line in targets
    ], targets


def counted(preds, targets, **options):
    cm = SpanConfusionMatrix(TYPES, **options)
    cm.update(preds, targets)
    return cm


def matrix_of(preds, targets, spans_of):
    matrix, place = np.zeros((3, 3), int), {name: i for i, name in enumerate([*TYPES, None])}
    for sides in zip(preds, targets, strict=True):
        said, meant = ({(first, last): name for name, first, last in spans_of(x)} for x in sides)
        for ends in said.keys() | meant.keys():
            matrix[place[said.get(ends)], place[meant.get(ends)]] += 1
    return matrix


@pytest.mark.parametrize("prefixes", ["BI", "I", "IE", "BIES"])
def test_against_seqeval_by_default(prefixes):
    preds, targets = sentences(prefixes, 0)
    assert np.array_equal(counted(preds, targets).matrix, matrix_of(preds, targets, get_entities))


@pytest.mark.parametrize(
    ("scheme", "prefixes"), [("IOB2", "BI"), ("IOBES", "BIES"), ("BILOU", "BILU")]
)
def test_against_seqeval_in_strict_mode(scheme, prefixes):
    def spans_of(tags):
        return [
            (x.tag, x.start, x.end)
            for x in seqeval.scheme.Tokens(tags, getattr(seqeval.scheme, scheme)).entities
        ]

    preds, targets = sentences(prefixes, 1)
    assert np.array_equal(
        counted(preds, targets, scheme=scheme).matrix, matrix_of(preds, targets, spans_of)
    )


def test_u_and_l_are_read_as_s_and_e():
    assert counted(*sentences("BILU", 2)) == counted(*sentences("BIES", 2))
    assert counted(["U-PER", "U-PER"], ["S-PER", "S-PER"]).tp[0] == 2


def padded(lines, filler):
    """With a sub-word after each token."""
    ids = np.full((len(lines), 16), filler)
    for row, line in zip(ids, lines, strict=True):
        row[: 2 * len(line) : 2] = [TAGS.index(tag) for tag in line]
    return ids


def test_ids_and_scores(framework):
    preds, targets = sentences("BI", 3)
    ids, true = padded(preds, 1), padded(targets, -100)
    scores, tags = np.eye(5, dtype=np.float32)[ids], dict(enumerate(TAGS))
    scores[:, 1::2] = np.nan
    for said in (ids, scores):
        assert counted(framework(said), framework(true), tags=tags) == counted(preds, targets)
        ragged = [
            [framework(row[: 2 * len(line)]) for row, line in zip(x[:9], preds, strict=False)]
            for x in (said, true)
        ]
        assert counted(*ragged, tags=tags) == counted(preds[:9], targets[:9])
        assert counted(ragged[0][2], ragged[1][2], tags=tags) == counted(preds[2], targets[2])
    masked = SpanConfusionMatrix(tags=TAGS)
    masked.update(framework(scores), framework(true.clip(0)), mask=framework(true >= 0))
    assert masked == counted(preds, targets)


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        pd.Series,
        pl.Series,
        pa.array,
        lambda x: [np.array(s) for s in x],
        lambda x: np.array(x, object),
    ],
)
def test_containers(container):
    preds, targets = sentences("BI", 4)
    assert counted(container(preds), container(targets)) == counted(preds, targets)


def test_other_forms():
    cm = counted([["B-PER", "O", "I-PER"], []], [["B-PER", -100, "I-PER"], []])
    assert (
        cm
        == counted(np.array([["B-PER", "I-PER"]]), [[1, 2]], tags=TAGS)
        == counted(pd.Series(["B-PER"]), ["I-PER"])
    )
    assert counted([], []).total == 0
    alone = SpanConfusionMatrix(["disease"], ignore_index="X")
    alone.update([["B", "B", "I"]], [["B", "X", "I"]])
    assert alone.matrix.tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize(
    ("tag", "options", "words"),
    [
        ("PER", {}, "a type after one of B-"),
        ("X-PER", {}, "a type after one of B-"),
        ("B-LOC", {}, "the types are"),
        ("S-PER", {"scheme": "IOB2"}, "in IOB2"),
        (1, {}, "tags=id2label"),
        (9, {"tags": TAGS}, "no such id"),
        (math.nan, {}, "missing"),
    ],
)
def test_invalid_tags(tag, options, words):
    good, bad = [["B-PER"], ["B-PER", "O"]], [["B-PER"], ["B-PER", tag]]
    for batch, noun in (((good, bad), "target"), ((bad, good), "prediction")):
        with pytest.raises(InvalidLabelError, match=f"1 invalid {noun}(?=.*sentence 1).*{words}"):
            counted(*batch, **options)
        cm = counted(*batch, **options, on_invalid="skip")
        assert (cm.total, cm.invalid) == (1, 1)


def test_padding_is_outside_as_a_prediction_and_invalid_as_a_target():
    tags = ["O", "[PAD]", "B-PER"]
    assert counted([[2, 1]], [[2, 0]], tags=tags) == counted([[2, 0]], [[2, 0]], tags=tags)
    with pytest.raises(InvalidLabelError, match=r"1 invalid target.*'\[PAD\]'"):
        counted([[2, 0]], [[2, 1]], tags=tags)


def test_refusals():
    for call, words in (
        (lambda: counted([["O"], ["O", "O"]], [["O", "O"], ["O"]]), "sentence 0 has 1 tokens"),
        (lambda: counted([["O"]], [["O"], ["O"]]), "1 sentences"),
        (lambda: counted(np.ones((1, 2, 4)), [[0, 0]], tags=TAGS), "a last axis of 5"),
        (lambda: counted([[-100]], [[0]], tags=TAGS), "the order is"),
        (lambda: SpanConfusionMatrix(TAGS), "these go in tags="),
        (lambda: SpanConfusionMatrix(["PER", "PER"]), "more than once"),
        (lambda: SpanConfusionMatrix(tags=["LABEL_0"]), "none of the tags"),
        (lambda: SpanConfusionMatrix(TYPES, scheme="BIO"), "IOB2"),
    ):
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.parametrize("store", ["dense", "sparse"])
def test_groups_and_files(store, tmp_path):
    preds, targets = sentences("BI", 5)
    cm = SpanConfusionMatrix(
        tags={2 * i: tag for i, tag in enumerate(TAGS)}, groups=["a", "b"], store=store
    )
    cm.update(preds, targets, group=["a", "b"] * 150)
    assert cm.group("b") == counted(preds[1::2], targets[1::2])
    cm.save(tmp_path / "a.cmcore")
    loaded = cmcore.load(tmp_path / "a.cmcore")
    assert loaded == cm == pickle.loads(pickle.dumps(cm))
    loaded.update([[2]], [[2]], group="a")
    assert loaded.tp[0] == cm.tp[0] + 1
    with pytest.raises(ValueError, match="each of the 300 sentences"):
        cm.update(preds, targets, group=["a", "b"])
