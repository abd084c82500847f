"""Matrices that were counted elsewhere."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

from cmcore import ConfusionMatrix

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PETS = pd.DataFrame([[1, 9], [8, 2]], index=["cat", "dog"], columns=["dog", "cat"])
BY_TRUE = [[9, 1], [2, 8]]


def read(table, **options):
    cm = ConfusionMatrix.from_matrix(table, rows="true", **options)
    return cm.labels, cm.to_numpy().tolist()


def csv(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


@pytest.mark.parametrize(
    "table",
    [
        PETS,
        PETS.to_dict("index"),
        PETS.reset_index(),
        PETS.convert_dtypes(),
        PETS.rename(index="Actual {}".format, columns="Predicted {}".format),
        PETS.rename(columns=str.title),
        PETS.stack().to_frame("n").unstack(),
        PETS.assign(Total=10),
        pl.from_pandas(PETS.reset_index(names="true")),
        pa.table({"true \\ predicted": ["cat", "dog"], "dog": [1, 8], "cat": [9, 2]}),
        pl.DataFrame({"cat": [9, 2], "dog": [1, 8]}),
        xr.DataArray(PETS, dims=("truth", "guess")),
        [["", "dog", "cat"], ["cat", 1, 9], ["dog", 8, 2]],
        csv(",dog,cat,Total\ncat,1,9,10\ndog,8,2,10\nTotal,9,11,20"),
    ],
)
def test_labels_are_kept(table):
    assert read(table) == (["cat", "dog"], BY_TRUE)
    assert read(table, labels=["dog", "cat"]) == (["dog", "cat"], [[8, 2], [1, 9]])


def test_axes_with_different_classes():
    table = pd.crosstab(pd.Series(["a", "b"]), pd.Series(["a", "c"]))
    expected = (["a", "b", "c"], [[1, 0, 0], [0, 0, 1], [0, 0, 0]])
    assert (
        read(table)
        == read({"a": {"a": 1}, "b": {"c": 1}})
        == read(table.replace(0, np.nan))
        == expected
    )
    assert read(table[["a"]]) == (["a", "b"], [[1, 0], [0, 0]])
    assert read(pd.crosstab(np.arange(3), np.array([0, 1, 3])))[0] == [0, 1, 2, 3]


def test_numbers_as_labels():
    expected = ([1, 2], BY_TRUE)
    assert (
        read(csv(",2,1\n1,1,9\n2,8,2", index_col=0))
        == read(csv("true,2,1\n1,1,9\n2,8,2"))
        == expected
    )
    assert read(csv(",2,1\n1,1,9\n2,8,2", index_col=0), labels=["cat", "dog"]) == (
        ["cat", "dog"],
        BY_TRUE,
    )
    truths = pd.crosstab(np.array([False, True, True]), np.array([False, True, False]))
    assert read(csv(truths.to_csv(), index_col=0)) == ([0, 1], [[1, 0], [1, 1]])


@pytest.mark.parametrize("values", [["a", "b"], [0, 1]])
def test_margins(values):
    column = pd.Series(values * 2)
    assert read(pd.crosstab(column, column, margins=True)) == (values, [[2, 0], [0, 2]])
    with pytest.raises(ValueError, match="totals of the others"):
        read(pd.crosstab(column, column, margins=True).to_numpy())
    with pytest.raises(ValueError, match="column 'Recall'"):
        read(PETS.assign(Recall=[0.9, 0.8]))
    with pytest.raises(ValueError, match="column 'Total'"):
        read(PETS.assign(Total=[10, 11]))


def test_a_class_may_be_called_all():
    table = pd.DataFrame(BY_TRUE, ["some", "all"], ["some", "all"])
    assert read(table) == (["some", "all"], BY_TRUE)


@pytest.mark.parametrize("options", [{}, {"labels": ["x", "x"]}, {"labels": [5], "catch_all": "?"}])
def test_to_pandas_comes_back_only_the_right_way_round(options):
    cm = ConfusionMatrix.from_matrix([[9, 0], [2, 0]], rows="pred", **options)
    again = {"catch_all": options.get("catch_all")}
    assert ConfusionMatrix.from_matrix(cm.to_pandas(), rows="pred", **again) == cm
    with pytest.raises(ValueError, match="give rows='pred'"):
        read(cm.to_pandas())


def test_tables_without_labels_are_read_by_position():
    assert read(pd.DataFrame(BY_TRUE), labels=["x", "y"]) == (["x", "y"], BY_TRUE)
    assert read(pd.DataFrame(BY_TRUE), labels=[1, 0]) == ([1, 0], BY_TRUE)
    unlike = pd.DataFrame(BY_TRUE, ["sick", "well"], ["+", "-"])
    with pytest.raises(ValueError, match="share no label"):
        read(unlike)
    assert read(unlike, labels=["ill", "well"]) == (["ill", "well"], BY_TRUE)
    with pytest.raises(ValueError, match="not all among"):
        read(PETS, labels=["dog", "pig"])
