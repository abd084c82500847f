"""Files as people save them give the counts of a clean one, or an error with its place."""

import bz2
import gzip
import json
import lzma
import zipfile

import openpyxl
import polars as pl
import pytest

import cmcore
from cmcore import InvalidLabelError
from cmcore._io.sources import Engine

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
        CLEAN.replace("id,p,t", "ID,P,T").rstrip(),
    ],
)
def test_forms_of_csv(saved, text):
    assert read(saved(text)) == EXPECTED


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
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


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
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
        ("1,1\nNA,0", "only an empty cell"),
        ("é,é\ne\u0301,é", "different classes"),
        ("a.,a", "different classes"),
    ],
)
def test_doubtful_classes_get_a_warning(saved, text, message):
    with pytest.warns(UserWarning, match=message):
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
        ("p,t,p\na,a,a", {}, "2 columns named 'p'"),
        ("", {}, "it is empty"),
    ],
    ids=lambda x: str(x)[:30],
)
def test_a_bad_row_is_an_error_with_its_place(saved, text, options, message):
    with pytest.raises(ValueError, match=message) as error:
        read(saved(text), **options)
    assert "data.csv" in str(error.value)


def test_a_bad_line_of_json(saved):
    with pytest.raises(ValueError, match="line 2"):
        read(saved('{"p": 1, "t": 1}\n3\n', "a.jsonl"))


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
    assert Engine().rows(query, []) == [("false",), ("false",)]
