"""Every container of labels gives the counts of the same labels in a list."""

import datetime
import decimal
import enum
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
import xarray as xr

from cmcore import ConfusionMatrix, InvalidLabelError, MultilabelConfusionMatrix
from cmcore import functional as F
from tests import oracle
from tests.backends.kernels.kernel_cases import only_kernels

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = [
    "a",
    "twelve bytes",
    "thirteen byte",
    "sixteen bytes é",
    "a name of over sixteen bytes",
    "",
]
PREDS, TARGETS = oracle.labels(200, len(NAMES))
EXPECTED = oracle.count(PREDS, TARGETS, len(NAMES))[0]


def chunked(values, encode=lambda x: x, kind=None):
    """Chunks with offsets, and with dictionaries of their own."""
    parts = [pa.array([values[0], *part], kind)[1:] for part in (values[:1], [], values[1:])]
    return pa.chunked_array([encode(part) for part in parts])


def shuffled_categories(values):
    return sorted({x for x in values if x is not None}, reverse=True)


COLUMNS = {
    "list": list,
    "objects": lambda x: np.array(x, object),
    "pandas": pd.Series,
    "pandas objects": lambda x: pd.Series(x, dtype=object),
    "pandas nullable": pd.array,
    "pandas over Arrow": lambda x: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(x))),
    "pandas categorical": lambda x: pd.Series(pd.Categorical(x, shuffled_categories(x))),
    "pandas frame": lambda x: pd.DataFrame({"y": x}),
    "polars": pl.Series,
    "polars frame": lambda x: pl.DataFrame({"y": x}),
    "arrow": pa.array,
    "arrow chunks": lambda x: chunked(x, kind=pa.array(x).type),
    "arrow dictionaries": lambda x: chunked(x, lambda c: c.dictionary_encode(), pa.array(x).type),
}
TEXT_COLUMNS = COLUMNS | {
    "pandas python strings": lambda x: pd.Series(x, dtype="string[python]"),
    "polars categorical": lambda x: pl.Series(x, dtype=pl.Categorical),
    "polars enum": lambda x: pl.Series(x, dtype=pl.Enum(["unused", *shuffled_categories(x)])),
    "arrow large": lambda x: chunked(x, kind=pa.large_string()),
    "arrow views": lambda x: chunked(x, kind=pa.string_view()),
}


def named(positions):
    return [NAMES[position] for position in positions]


@pytest.mark.parametrize("kernel", ["auto", "portable"])
@pytest.mark.parametrize("column", [*TEXT_COLUMNS.values(), np.array], ids=[*TEXT_COLUMNS, "numpy"])
def test_text(column, kernel, monkeypatch):
    monkeypatch.setenv("CMCORE_KERNEL", kernel)
    cm = ConfusionMatrix(labels=NAMES)
    cm.update(column(named(PREDS)), column(named(TARGETS)))
    assert cm.to_numpy().tolist() == EXPECTED
    with pytest.raises(InvalidLabelError, match="1 invalid prediction, such as 'cow'"):
        cm.update(column(["a", "cow"]), column(["a", "a"]))
    assert cm.total == 200


@pytest.mark.parametrize("column", TEXT_COLUMNS.values(), ids=TEXT_COLUMNS)
def test_missing_text_stays_missing_and_the_kernel_counts(column):
    preds, targets = column(["a", None, "b", "a"]), column(["a", "b", None, "n/a"])
    cm = ConfusionMatrix(labels=["a", "b"], ignore_index=[None, "n/a"], catch_all="none")
    with only_kernels():
        cm.update(preds, targets)
    assert (cm.to_numpy().tolist(), cm.ignored) == ([[1, 0, 0], [0, 0, 0], [0, 1, 0]], 2)
    with pytest.raises(InvalidLabelError, match=r"1 invalid target.*missing"):
        ConfusionMatrix(labels=["a", "b"]).update(column(["a", "a"]), column(["a", None]))


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
@pytest.mark.parametrize("values", [[3, 7], [False, True], [0.5, 2.0]], ids=str)
def test_missing_numbers_stay_missing(column, values):
    cm = ConfusionMatrix(labels=values, ignore_index=pd.NA)
    cm.update(column([values[0], values[1], values[1]]), column([values[1], None, values[1]]))
    assert (cm.to_numpy().tolist(), cm.ignored) == ([[0, 1], [0, 1]], 1)


@pytest.mark.parametrize("name", ["pandas nullable", "polars", "arrow", "arrow dictionaries"])
def test_large_integers_beside_a_null_are_not_rounded(name):
    values = [2**53, 2**53 + 1]
    cm = ConfusionMatrix(labels=values, ignore_index=math.nan)
    cm.update(values, COLUMNS[name]([None, values[1]]))
    assert cm.tp.tolist() == [0, 1]


@pytest.mark.parametrize("name", ["list", "pandas nullable", "polars", "arrow"])
def test_a_missing_mask_or_weight_is_an_error(name):
    cm = ConfusionMatrix(2, weighted=True)
    with pytest.raises(ValueError, match="mask has missing"):
        cm.update([0, 1], [0, 1], mask=COLUMNS[name]([True, None]))
    with pytest.raises(InvalidLabelError, match="1 invalid weight"):
        cm.update([0, 1], [0, 1], weights=COLUMNS[name]([2, None]))


@pytest.mark.parametrize("name", ["polars", "arrow views", "pandas"])
def test_long_columns_of_very_many_names(name):
    names = [f"name {number}" for number in range(9000)]
    positions = np.arange(2**18 + 5) % 9000
    cm = ConfusionMatrix(labels=names, store="classwise")
    column = TEXT_COLUMNS[name](np.array(names)[positions].tolist())
    cm.update(positions, column)
    assert np.array_equal(cm.tp, np.bincount(positions))


SCORES = np.eye(3, dtype=np.float32)[[0, 2, 2, 1]]


@pytest.mark.parametrize(
    "column",
    [
        lambda rows: pd.Series([x if x is None else np.array(x) for x in rows]),
        pd.Series,
        pl.Series,
        lambda rows: pl.Series(rows, dtype=pl.Array(pl.Float32, 3)),
        pa.array,
        lambda rows: pa.array([rows[0], *rows], pa.list_(pa.float32(), 3))[1:],
        lambda rows: [x if x is None else torch.tensor(x, requires_grad=True) for x in rows],
        lambda rows: [x if x is None else torch.tensor(x).bfloat16() for x in rows],
        lambda rows: [x if x is None else list(torch.tensor(x, requires_grad=True)) for x in rows],
    ],
)
def test_a_column_of_score_vectors(column):
    cm = ConfusionMatrix(3, on_invalid="skip")
    cm.update(column(SCORES.tolist()), [0, 2, 1, 1])
    cm.update(column([[0.0, 0.0, 1.0], None]), [0, 0])
    assert (cm.to_numpy().tolist(), cm.invalid) == ([[1, 0, 0], [0, 1, 0], [1, 1, 1]], 1)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("names", [("dog", "cat"), ("p_dog", "p_cat"), ("Dog score", "Cat score")])
def test_score_columns_are_read_by_name(frame, names):
    scores = frame(dict(zip(names, ([0.9, 0.2], [0.1, 0.8]), strict=True)))
    cm = ConfusionMatrix(labels=["cat", "dog"])
    cm.update(scores, ["dog", "cat"])
    assert cm.accuracy() == 1
    hot = ConfusionMatrix(labels=["cat", "dog"], one_hot=True)
    hot.update(scores, frame({"cat": [0, 1], "dog": [1, 0]}))
    tags = MultilabelConfusionMatrix(labels=["cat", "dog"], threshold=0.5)
    tags.update(scores, frame({"dog": [1, 0], "cat": [0, 1]}))
    assert hot == cm
    assert tags.tp.tolist() == [1, 1]


def test_columns_whose_names_say_nothing_are_read_by_position():
    for columns in (None, ["x", "y"]):
        cm = ConfusionMatrix(labels=[5, 0])
        cm.update(pd.DataFrame([[0.9, 0.1]], columns=columns), [5])
        assert cm.tp.tolist() == [1, 0]
    with pytest.raises(ValueError, match="'dog' of preds is not in its class's place"):
        ConfusionMatrix(labels=["cat", "dog"]).update(
            pd.DataFrame({"dog": [1.0], "cot": [0.0]}), [0]
        )


def test_frames_of_labels_pair_their_columns_by_name():
    cm = ConfusionMatrix(3)
    cm.update(pd.DataFrame({"a": [0, 0], "b": [2, 1]}), pd.DataFrame({"b": [2, 1], "a": [0, 0]}))
    assert cm.accuracy() == 1


def test_rasters():
    raster = xr.DataArray([[0, 1], [2, 2]], {"y": [0.5, 1.5], "x": [10, 20]}, ("y", "x"))
    names = ["sea", "land", "ice"]
    cm = ConfusionMatrix(labels=names)
    cm.update(raster.T, raster, mask=xr.DataArray([True, True], dims="x"))
    scores = xr.concat([(raster == k) * 1.0 for k in (2, 1, 0)], pd.Index(names[::-1], name="band"))
    cm.update(scores.assign_coords(y=np.float32([0.5, 1.5]) + 1e-6), raster)
    assert cm.tp.tolist() == [2, 2, 4]
    with pytest.raises(ValueError, match="coordinates along 'y'"):
        cm.update(raster.sortby("y", ascending=False), raster)


def test_ragged_lists(framework):
    tags = ConfusionMatrix(labels=["O", "B"], groups=["x", "y", "z"])
    tags.update([["O", "B"], [], ["B"]], [["O", "O"], [], ["B"]], group=["x", "y", "z"])
    assert tags.outcomes(by_group=True).tp.tolist() == [[1, 0], [0, 0], [0, 1]]

    for shapes in ([(4,), (2,)], [(2, 5), (4, 6)], [(2, 4, 5), (1, 4, 5)], [(2, 4, 5)] * 2):
        pieces = [oracle.labels(shape, 3) for shape in shapes]
        masks = [np.indices(shape).sum(0) % 3 > 0 for shape in shapes]
        expected = sum(
            np.array(oracle.count(*piece, 3, mask=mask)[0])
            for piece, mask in zip(pieces, masks, strict=True)
        )
        first = 1 if len(shapes[0]) == 3 else 0
        for read in (
            lambda p: p,
            lambda p: np.eye(3)[p],
            lambda p, at=first: np.moveaxis(np.eye(3)[p], -1, at),
        ):
            cm = ConfusionMatrix(3)
            cm.update(
                [framework(read(p)) for p, _ in pieces],
                [framework(t) for _, t in pieces],
                mask=masks,
            )
            assert np.array_equal(cm.to_numpy(), expected)


def test_ragged_pieces_stay_on_their_device():
    pieces = [torch.empty(size, dtype=torch.int64, device="meta") for size in (3, 5)]
    cm = ConfusionMatrix(3)
    cm.update([torch.empty(len(x), 3, device="meta") for x in pieces], pieces)
    assert cm.tp.is_meta


@pytest.mark.parametrize(
    ("preds", "message"),
    [
        ([[0], [1, 1]], r"piece 0 of preds has shape \(1,\)"),
        ([[0, 1], [1], [0]], "targets has 2 pieces"),
    ],
)
def test_ragged_sides_agree_piece_by_piece(preds, message):
    with pytest.raises(ValueError, match=message):
        ConfusionMatrix(2).update(preds, [[0, 1], [1]])


def test_masked_pieces_keep_their_masks():
    targets = [np.ma.array([0, 9], mask=[0, 1]), np.ma.array([1, 1])]
    state = F.update(F.empty(2), [[0, 0], [1, 1]], targets)
    assert ConfusionMatrix.from_state(state).ignored == 1


class Pet(enum.Enum):
    DOG = 1
    CAT = 2


@pytest.mark.parametrize(
    ("labels", "data", "expected"),
    [
        ({"cat": 5, "dog": 1}, [1, 5], ["dog", "cat"]),
        ({"1": "dog", "5": "cat"}, [1, 5], ["dog", "cat"]),
        (Pet, [Pet.DOG, Pet.CAT], ["DOG", "CAT"]),
        (Pet, [1, 2], ["DOG", "CAT"]),
        (pd.cut([1], [0, 2, 10]).categories, pd.cut([1, 3], [0, 2, 10]), ["(0, 2]", "(2, 10]"]),
        ([0.1, 4], np.float32([0.1, 4]), [0.1, 4]),
        ([0.5, 4], [decimal.Decimal("0.5"), decimal.Decimal(4)], [0.5, 4]),
    ],
)
def test_kinds_of_classes(labels, data, expected):
    cm = ConfusionMatrix(labels=labels)
    cm.update(data, data)
    assert (cm.labels, cm.tp.tolist()) == (expected, [1, 1])


@pytest.mark.parametrize(
    "column", [list, pd.to_datetime, pl.Series, pa.array, lambda x: np.array(x, "M8[ns]")]
)
def test_dates_as_groups(column):
    days = [datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)]
    cm = ConfusionMatrix(2, groups=column(days))
    cm.update([0, 1, 1], [0, 1, 0], group=column([days[0], days[1], days[1]]))
    cm.update([0], [0], group=days[0])
    assert (cm.groups, cm.group(days[1]).total) == (["2024-01-31", "2024-02-01"], 2)
    assert cm.accuracy(by_group=True).tolist() == [1, 0.5]


@pytest.mark.parametrize(
    "container",
    [
        lambda rows: [set(row) for row in rows],
        lambda rows: pd.Series([frozenset(row) for row in rows]),
        list,
        pl.Series,
        pa.array,
        lambda rows: scipy.sparse.csr_array([[tag in row for tag in "abc"] for row in rows]),
    ],
)
def test_tags(container):
    cm = MultilabelConfusionMatrix(labels=list("abc"))
    cm.update(container([[], ["c", "a"], ["b"]]), container([["a"], ["a"], ["b", "c"]]))
    assert (cm.tp.tolist(), cm.fp.tolist(), cm.fn.tolist()) == ([1, 1, 0], [0, 0, 1], [1, 0, 1])
    with pytest.raises(InvalidLabelError, match="the tag 'd'"):
        cm.update([{"d"}], [{"a"}])


def test_digit_names():
    with pytest.raises(ValueError, match="pass them as text"):
        ConfusionMatrix(labels=["1", "2", "unsure"]).update(["1", "2"], [1, 2])
    for names in (["0", "1", "2"], ["1", "2", "3"]):
        cm = ConfusionMatrix(labels=names)
        cm.update([1, 2, 1], [names[1], names[2], names[1]])
        cm.update(names, [0, 1, 2])
        assert cm.accuracy() == 1
