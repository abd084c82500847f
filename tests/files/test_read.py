"""Files as people save them give the counts of a clean one, or an error with its place."""

import bz2
import gzip
import importlib
import json
import lzma
import sys
import zipfile
from unittest import mock

import openpyxl
import pandas as pd
import polars as pl
import pytest

import cmcore
from cmcore import InvalidLabelError
from cmcore._core import limits
from cmcore._files.source import Engine
from cmcore._files.tables import Tables

zstd = importlib.import_module(
    "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = [("NA", "NA"), ("None", "NA"), ("é, b", "é, b"), ("NA", "NA")]
CLEAN = 'id,p,t\n1,NA,NA\n2,None,NA\n3,"é, b","é, b"\n4,NA,NA\n'
EXPECTED = (["NA", "None", "é, b"], [[2, 0, 0], [1, 0, 0], [0, 0, 1]])


def read(path, **options):
    cm = cmcore.read(path, **{"pred": "p", "true": "t", **options})
    return cm.labels, cm.to_numpy().tolist()


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def delimited(by):
    return CLEAN.replace(",", by).replace(f"é{by} b", "é, b")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *map(delimited, [";", "\t", "|", ", "]),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        'Results, as of May\n"on two\nlines",,\n\n' + CLEAN,
        "sep=;\n" + delimited(";"),
        CLEAN.replace("\n", "\r\n").replace("id", '"Case\nno"'),
        '# {"lr": 0.1}\n' + CLEAN,
        '"A title that is never closed\n' + CLEAN,
        "A title\n" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", "\n  \n"),
        CLEAN.replace("2,", '"on two\nlines",'),
        CLEAN.replace("id,p,t", "ID,P,T").rstrip(),
    ],
)
def test_forms_of_csv(saved, text):
    assert read(saved(text)) == EXPECTED


@pytest.mark.parametrize(
    ("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd)]
)
def test_compression(saved, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert read(saved(packed, f"data.csv.{suffix}")) == EXPECTED
    with pytest.raises(ValueError, match="cannot read"):
        read(
            saved(module.compress(CLEAN.encode() + b"5,NA,NA\n" * 9999)[:-12], f"cut.csv.{suffix}")
        )


def test_other_formats(saved, tmp_path):
    frame = pl.DataFrame(ROWS, ["p", "t"], orient="row")
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_ndjson(tmp_path / "a.jsonl")
    frame.write_json(tmp_path / "a.json")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "a.jsonl", "inner.jsonl")
    saved(gzip.compress((tmp_path / "a.parquet").read_bytes()), "a.parquet.gz")
    saved(gzip.compress((tmp_path / "a.jsonl").read_bytes()), "a.jsonl.gz")
    for path in tmp_path.glob("a.*"):
        assert read(path) == EXPECTED, path
    assert cmcore.read(tmp_path / "a.*", pred="p", true="t").total == 6 * len(ROWS)
    assert cmcore.read(tmp_path, pred="p", true="t").total == 6 * len(ROWS)


def test_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Notes"])
    sheet = book.create_sheet("Results")
    for row in ([], ["A title"], [], ["p", "t"], *ROWS[:2], [], *ROWS[2:]):
        sheet.append([None, *row])
    book.create_sheet("Empty")
    book.save(path)
    assert read(path) == EXPECTED
    other = book.create_sheet("More")
    for row in (["p", "t"], [1, "1"], [2.0, 2], [1, None]):
        other.append(row)
    book.save(path)
    with pytest.raises(ValueError, match="give sheet="):
        read(path)
    assert read(path, sheet="More", ignore_index=[None]) == ([1, 2], [[1, 0], [0, 1]])
    with pytest.raises(InvalidLabelError, match="row 4 of sheet 'More'"):
        read(path, sheet="More")


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1", "cp1252", "mac_roman"])
def test_encodings_are_asked_for(saved, encoding):
    path = saved(CLEAN.encode(encoding))
    assert read(path, encoding=encoding) == EXPECTED
    with pytest.raises(ValueError, match="encoding="):
        read(path)


@pytest.mark.parametrize(
    ("text", "options", "labels"),
    [
        ("p,t\n1.0,1\n10.0,10\n2.00,2", {}, [1, 2, 10]),
        ("p,t\n1.000000000000000000e+01,10", {}, [10]),
        ("p,t\n1.0,1\nx,x", {}, ["1", "x"]),
        ("p;t\n1,0;1\n1,5;1,5", {}, [1, 1.5]),
        ("p,t\n007,007\n8,8", {}, ["007", "8"]),
        ("p,t\nTRUE,1\nFALSE,0", {}, [0, 1]),
        ("p,t\n0,cat\n1.0,dog", {"labels": ["cat", "dog"]}, ["cat", "dog"]),
        ("p,t\n2.0,2\n1,1", {"labels": ["2", "1"]}, ["2", "1"]),
        ("p,t\n0.5,yes\n0.49,no\n1e-3,no", {"threshold": 0.5}, ["no", "yes"]),
    ],
)
def test_spellings_of_one_class(saved, text, options, labels):
    cm = cmcore.read(saved(text), pred="p", true="t", **options)
    assert (cm.labels, cm.accuracy()) == (labels, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,1\nNA,0", "row 2.*missing"),
        ("é,é\ne\u0301,é", "different classes"),
        ("a.,a", "different classes"),
        ("1,1\n0,0\nTotal,Total", "holds totals"),
        ("a,a\n#N/A,#N/A", "row 2.*missing"),
    ],
)
def test_doubtful_classes_are_refused(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(f"p,t\n{text}"))


def test_typed_columns(tmp_path):
    frame = pl.DataFrame(
        {"p": [1.0, 0.0, 0.0], "t": [True, False, False], "nan": [1.0, float("nan"), 0]}
    )
    frame.write_parquet(path := tmp_path / "a.parquet")
    assert read(path) == ([0, 1], [[2, 0], [0, 1]])
    with pytest.raises(InvalidLabelError, match=r"data row 2: 1 invalid target.*missing"):
        read(path, true="nan")


def test_groups_and_counts(saved):
    cm = cmcore.read(
        saved("p,t,site,n\na,a,2,5\na,a,2,5\nb,a,10,3.0"),
        pred="p",
        true="t",
        group="site",
        count="n",
    )
    assert (cm.groups, cm.total, cm.group(10).total) == ([2, 10], 13, 3)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("p,t\na,a\nb\nc,c", {}, "line 3: the header has 2 fields"),
        ("p,t\na,a,a\nc,c", {}, "line 2: the header has 2 fields"),
        ("p,t\n" + "a,a\n" * 30_000 + "b,b,b", {}, "line 30002"),
        ('p,t\na,"a\nb,b', {}, "line 2: a quotation mark"),
        ("id,p,t\n1,a,a\n,,\n2,,", {}, "data row 3: 1 invalid target"),
        ("p,t\na,a\n,a", {}, "data row 2: 1 invalid prediction.*catch_all"),
        ("p,t\na,a\np,t", {}, "data row 2: the header is repeated"),
        ('p,t,n\na,a,1\na,a,"1,234"', {"count": "n"}, "data row 2: the count '1,234'"),
        ("p,t\n0.2,0\nhigh,1", {"threshold": 0.5}, "data row 2: the score 'high'"),
        ("Title\nid;guess;t\n1;a;a", {}, "no column 'p'; its columns are 'id', 'guess', 't'"),
        (",pp,t\n0,p,a\n1,b,b", {}, r"mean 'pp'\?\); its columns are 'pp', 't'"),
        ('p,t\n0.2,0\n"1,250",1', {"threshold": 0.5}, "data row 2: the comma in the score '1,250'"),
        ("p,t\n0.2,0\nNA,1", {"threshold": 0.5}, "data row 2: 1 invalid prediction"),
        ("Title\n\np,t\na,a\nb", {}, "line 5: the header has 2"),
        ("x,p,t\n1,a,a\n" + "x" * 3_000_000 + ",a,a\n", {}, "the limit of 2,000,000 bytes"),
        ('x,p,t\n",a,a\nb,a,a\n",a,a\n', {}, "quotation marks join its 3 lines"),
        ("p,t\na,a", {"pred": "threshold=x"}, "no column 'threshold=x'"),
        ("p,t,p\na,a,a", {}, "2 columns named 'p'"),
        ("", {}, "it is empty"),
    ],
    ids=lambda x: str(x)[:30],
)
def test_a_bad_row_is_an_error_with_its_place(saved, text, options, message):
    with pytest.raises(ValueError, match=message) as error:
        read(saved(text), **options)
    assert "data.csv" in str(error.value)


@pytest.mark.parametrize("bad", ["3", '{"p": 1, "t"', "{oops}"])
def test_a_bad_line_of_json(saved, bad):
    good = '{"p": 1, "t": 1}\n'
    with pytest.raises(cmcore.InputError, match="line 3") as caught:
        read(saved(f"{good}\n{bad}\n{good}", "a.jsonl"))
    assert caught.value.row == 3


@pytest.mark.parametrize("tokens", [['"', "b", '"'], ['"Hi"there', "b", "c"], ["a", '"b', "c"]])
def test_a_tsv_without_quoting(saved, tokens):
    rows = "".join(f"{token}\ta\ta\n" for token in ["x", *tokens, "y", "z"])
    assert read(saved("token\tp\tt\n" + rows, "a.tsv")) == (["a"], [[6]])


def test_files_without_rows(saved):
    assert read([saved(CLEAN), saved("p,t\n", "b.csv")]) == EXPECTED
    with pytest.raises(ValueError, match=r"b\.csv has no rows"):
        read(saved("p,t\n", "b.csv"))


def test_a_wrong_checksum(saved):
    packed = bytearray(gzip.compress(CLEAN.encode()))
    packed[-8] ^= 1
    with pytest.raises(ValueError, match="damaged"):
        read(saved(bytes(packed), "a.csv.gz"))


@pytest.mark.parametrize("write", ["write_csv", "write_parquet", "write_ndjson"])
def test_a_folders_key_serves_only_for_a_column_that_the_file_lacks(tmp_path, write):
    (folder := tmp_path / "p=z" / "lr=0.1").mkdir(parents=True)
    path = folder / f"a.{write[6:]}"
    getattr(pl.DataFrame(ROWS, ["p", "t"], orient="row"), write)(path)
    assert read(path) == EXPECTED
    assert cmcore.read(tmp_path, pred="p", true="t", group="lr").groups == [0.1]


@pytest.mark.parametrize("orient", ["columns", "split", "table", "records", "list"])
def test_whole_tables_in_json(saved, orient):
    frame = pd.DataFrame(ROWS, columns=["p", "t"])
    text = json.dumps(frame.to_dict("list")) if orient == "list" else frame.to_json(orient=orient)
    assert read(saved(text, "a.json")) == read(saved("\ufeff" + text, "b.json")) == EXPECTED


def test_lists_are_no_labels(saved):
    with pytest.raises(ValueError, match=r"data row 1: 'p' holds a list.*[mM]ultilabel"):
        read(saved('{"p": ["a", "b"], "t": ["b", "a"]}', "a.jsonl"))


@pytest.mark.parametrize("write", ["write_parquet", "write_ndjson"])
def test_types_are_taken_from_typed_files(tmp_path, write):
    frame = pl.DataFrame(
        {"y": ["1", "2.0", " a"], "Y": ["1", "1", " a"], "n": [1.5, 2.0, 1e-7], "t": [1, 1, 0]}
    )
    getattr(frame, write)(path := tmp_path / f"a.{write[6:]}")
    for pred, true in ("yY", "nn"):
        frame = frame.with_columns(copy=frame[true])
        getattr(frame, write)(path)
        expected = cmcore.ConfusionMatrix.from_data(preds=frame[pred], targets=frame[true])
        assert cmcore.read(path, pred=pred, true="Y" if true == "Y" else "copy") == expected


def test_a_narrow_score_is_compared_as_it_is_stored(tmp_path):
    frame = pl.DataFrame({"p": pl.Series([0.7, 0.8, None], dtype=pl.Float32), "t": [0, 1, 1]})
    frame.write_parquet(path := tmp_path / "a.parquet")
    for ids in ({}, {"id": "t"}):
        assert read(path, threshold=0.7, on_invalid="skip", **ids) == ([0, 1], [[1, 0], [0, 1]])


def test_numbers_and_errors_in_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for row in ([2024, "t", "id"], ["a", "a", 101], ["#N/A"] * 3, [], ["b", "a", 102]):
        book.active.append(row)
    book.save(path)
    with pytest.raises(InvalidLabelError, match="row 3 of sheet"):
        read(path, pred="2024")
    book.active["C3"] = 7
    book.save(path)
    cm = cmcore.read(path, pred="2024", true="t", id="id", on_invalid="skip")
    assert (cm.examples(true="a"), cm.invalid) == ([101, 102], 1)


def test_true_is_one_beside_a_stray_answer(saved):
    cm = cmcore.read(saved("p,t\nTrue,1\nFalse,0\nunsure,1"), pred="p", true="t", catch_all="?")
    assert cm.accuracy() == 2 / 3


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("0.{}1", {}, "probabilities"),
        ("text {}", {}, "the first 20,000"),
        ("0.{}1", {"labels": [0, 1]}, "data row"),
    ],
)
def test_what_cannot_be_classes_is_refused_from_the_first_rows(saved, cell, options, message):
    rows = "".join(f"{cell.format(i)},{i % 2}\n" for i in range(99_999))
    with (
        mock.patch.object(Tables, "load", side_effect=AssertionError),
        pytest.raises(ValueError, match=message),
    ):
        read(saved("p,t\n" + rows), **options)


def test_ids_are_not_held_to_the_limit_of_distinct_rows(saved, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DISTINCT_ROWS", 3)
    monkeypatch.setattr(limits, "ROWS_AT_ONCE", 4)
    path = saved("id,p,t\n" + "".join(f"{9 - i},{i % 2},1\n" for i in range(10)))
    assert cmcore.read(path, pred="p", true="t", id="id").examples(predicted=1) == [0, 2, 4, 6, 8]
    with pytest.raises(ValueError, match="the limit is 3"):
        read(path, group="id")
    monkeypatch.setattr(limits, "MAX_SAMPLES", 9)
    with pytest.raises(ValueError, match="9 samples at most"):
        read(path, id="id")


def test_names_and_paths_stay_text(saved, tmp_path):
    name = """a" ); DROP 'x' --.?"""
    saved("p,t\nwrong,wrong", "it's 1.jsonl")
    frame = pl.DataFrame({name: ["a"], "t": ["a"]})
    frame.write_csv(tmp_path / "it's [1].csv")
    frame.write_parquet(tmp_path / "it's [1].parquet")
    saved(json.dumps({name: "a", "t": "a"}), "it's [1].jsonl")
    for suffix in ("csv", "parquet", "jsonl"):
        assert read(tmp_path / f"it's [1].{suffix}", pred=name) == (["a"], [[1]])
    with pytest.raises(FileNotFoundError, match="no file"):
        read(tmp_path / "*.tsv")


def test_the_engine_fetches_no_extensions():
    query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert Engine().rows(query) == [("false",), ("false",)]
