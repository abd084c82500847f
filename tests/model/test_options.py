"""The constructor's arguments, and the forms of host data."""

import enum
import math

import array_api_strict
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cmcore import ConfusionMatrix, InvalidLabelError, MultilabelConfusionMatrix, ThresholdSweep

COLUMNS = {
    "list": list,
    "tuple": tuple,
    "pandas": pd.Series,
    "pandas nullable": lambda x: pd.Series(x).convert_dtypes(),
    "pandas arrow": lambda x: pd.Series(x).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categorical": lambda x: pd.Series(x, dtype="category"),
    "pandas frame": pd.DataFrame,
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda x: pa.chunked_array([x[:1], x[1:]]),
    "objects": lambda x: np.array(x, object),
}


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
@pytest.mark.parametrize("labels", [[0, 1], [-5, 7], ["cat", "dög"]])
def test_columns(column, labels):
    a, b = labels
    cm = ConfusionMatrix(labels=labels)
    cm.update(column([a, b, b]), column([a, a, b]))
    assert cm.to_numpy().tolist() == [[1, 0], [1, 1]]
    with pytest.raises(InvalidLabelError, match=r"1 invalid target.*missing"):
        cm.update(column([a, b, b]), column([a, None, b]))
    lenient = ConfusionMatrix(labels=labels, ignore_index=math.nan)
    lenient.update(column([a, b, b]), column([a, None, b]))
    assert (lenient.total, lenient.ignored) == (2, 1)


@pytest.mark.parametrize("dtype", ["U", "S", np.dtypes.StringDType()])
def test_text_dtypes(dtype):
    cm = ConfusionMatrix(labels=["cat", "catfish"])
    cm.update(np.array(["cat", "catfish"], dtype), np.array(["cat", "cat"], dtype))
    assert cm.to_numpy().tolist() == [[1, 0], [1, 0]]


def test_other_arrays_and_enumerations():
    pet = enum.IntEnum("Pet", "cat dog")
    cm = ConfusionMatrix(labels=list(pet))
    cm.update(array_api_strict.asarray([1, 2]), [pet.dog, pet.dog])
    cm.update(range(1, 3), memoryview(b"\x02\x02"))
    assert cm.to_numpy().tolist() == [[0, 2], [0, 2]]


def test_masked_arrays():
    cm = ConfusionMatrix(2)
    cm.update(np.ma.masked_equal([0, 9, 1], 9), np.ma.masked_equal([1, 1, -1], -1))
    cm.update(np.ma.masked_invalid([[0.1, math.nan], [0.1, 0.9]]), [0, 0])
    assert (cm.to_numpy().tolist(), cm.ignored) == ([[0, 1], [1, 0]], 3)


def test_repeated_name_is_fine_until_it_is_looked_up():
    cm = ConfusionMatrix(labels=["crane", "cat", "crane"])
    cm.update([0, 2], [0, 0])
    cm.update(["cat"], ["cat"])
    assert cm.report().to_dict()["recall/crane (0)"] == 0.5
    for call in (lambda: cm.update(["crane"], ["cat"]), lambda: cm.one_vs_rest("crane")):
        with pytest.raises(ValueError, match="names several classes"):
            call()


def test_imagenet_21k_fits():
    cm = ConfusionMatrix(21_843)
    cm.update([21_842], [21_841])
    assert "21,843 classes" in repr(cm)
    assert cm.total == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ConfusionMatrix(), "only from_data takes them from data"),
        (lambda: ConfusionMatrix(0), "at least 1"),
        (lambda: ConfusionMatrix(2.5), "must be an integer"),
        (lambda: ConfusionMatrix(["a", "b"]), "labels="),
        (lambda: ConfusionMatrix(3, ["a", "b"]), "has 2 entries"),
        (lambda: ConfusionMatrix(labels={"a", "b"}), "ordered"),
        (lambda: ConfusionMatrix(labels="ab"), "ordered"),
        (lambda: ConfusionMatrix(labels=[1, 1]), "more than once"),
        (lambda: ConfusionMatrix(labels=[1, "a"]), "mixes"),
        (lambda: ConfusionMatrix(labels={"a": "b"}), "integers to names"),
        (lambda: ConfusionMatrix(2, rows="columns"), "rows must be"),
        (lambda: ConfusionMatrix(2, on_invalid="ignore"), "on_invalid must be"),
        (lambda: ConfusionMatrix(3, threshold=0.5), "exactly 2 classes"),
        (lambda: ConfusionMatrix(2, threshold=math.nan), "finite"),
        (lambda: ConfusionMatrix(2, ignore_index=1j), "number or a string"),
        (lambda: ConfusionMatrix(2, framework="mxnet"), "framework must be"),
        (lambda: ConfusionMatrix(2, device="cuda"), "framework="),
        (lambda: ConfusionMatrix(32_769), r'32,768 classes.*store="classwise"'),
        (lambda: ConfusionMatrix(10**12), "limit"),
        (lambda: ConfusionMatrix(1000, groups=10**6), "limit"),
        (lambda: MultilabelConfusionMatrix(3, threshold=[0.5, 0.5]), "one threshold or 3"),
        (lambda: ThresholdSweep(10**9), "limit"),
        (lambda: ThresholdSweep([0.5, 0.5]), "more than once"),
        (lambda: ConfusionMatrix.from_matrix([[1, 2]], rows="true"), "square"),
        (lambda: ConfusionMatrix.from_matrix([[-1]], rows="true"), "not negative"),
        (lambda: ConfusionMatrix.from_matrix([[2**62] * 2] * 2, rows="true"), "2\\^63"),
        (lambda: ConfusionMatrix(2).update(iter([0]), [0]), "expected an array"),
        (lambda: ConfusionMatrix(2).update(None, [0]), "not None"),
        (lambda: ConfusionMatrix(2).update(["a"], ["a"]), r"give labels=\["),
        (lambda: ConfusionMatrix(2).update([[0], [0, 1]], [0, 1]), "piece 0 of preds"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises((ValueError, TypeError, OverflowError), match=message):
        make()
