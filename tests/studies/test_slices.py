import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.stats
import sklearn.metrics as sk

import cmcore
from benchmarks.slices import PLANTED, Search, simulate

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
BY = [f"c{i}" for i in range(6)]
WEAK = pd.DataFrame(Search(4000, 3, planted=0.3).frame(RNG))


def table(frame, by, **options):
    return cmcore.slices(frame, "pred", "true", by, **options).to_pandas()


def hits(is_right, **columns):
    true = np.arange(len(is_right)) % 2
    return pd.DataFrame({"true": true, "pred": np.where(is_right, true, 1 - true), **columns})


@pytest.mark.parametrize(
    ("metric", "plain"),
    [
        (None, sk.accuracy_score),
        ("error_rate", sk.zero_one_loss),
        ("f1", lambda *x: sk.f1_score(*x, average="macro")),
        ("mutual_information", sk.mutual_info_score),
        (lambda o: o.tp.sum() / o.support.sum(), sk.accuracy_score),
    ],
)
def test_a_planted_pair_comes_first_with_its_figures(metric, plain):
    found = table(WEAK, BY[1:4], metric=metric)
    assert list(found) == ["slice", "support", "value", "low", "high", "difference", "p"]
    inside = (WEAK["c1"] == 1) & (WEAK["c3"] == 2)
    value, rest = (plain(WEAK["true"][x], WEAK["pred"][x]) for x in (inside, ~inside))
    name, support, own, low, high, difference, p = found.iloc[0]
    assert (name, support, own, difference) == (
        PLANTED,
        inside.sum(),
        pytest.approx(value),
        pytest.approx(value - rest),
    )
    assert low < value < high
    assert p < 1e-12
    assert found["p"].is_monotonic_increasing
    assert (~found["slice"].str.contains("&")).sum() == 3 + 4 + 5
    assert found["slice"].str.contains("&").sum() <= 2


@pytest.mark.parametrize(("errors", "size"), [(6, 40), (12, 40), (9, 100), (60, 1000)])
def test_p_is_near_fishers_exact_one_far_into_the_tail(errors, size):
    place = np.arange(5000)
    is_right = ~((place < errors) | (place >= 4900))
    found = table(hits(is_right, site=np.where(place < size, "a", "b")), "site")
    exact = scipy.stats.hypergeom.sf(errors - 1, 5000, errors + 100, size)
    assert 0.8 < found["p"][0] / (2 * exact) < 4


def test_noise_and_a_weak_pair_by_simulation():
    assert simulate(Search(600, errors=0.05), 100)["alarms"] <= 0.07
    assert simulate(Search(3000, planted=0.3), 10)["planted_first"] == 1


def test_a_weak_column_is_not_repeated_in_its_pairs():
    frame = hits(RNG.random(4000) > 0.1 + 0.3 * (WEAK["c1"] == 1), **WEAK[BY], twin=WEAK["c1"])
    names = table(frame, [*BY, "twin"])["slice"]
    assert set(names[:2]) == {"c1=1", "twin=1"}
    assert not names.str.contains("c1=1 &|& c1=1|twin=1 &|& twin=1")[2:].any()


def test_depth_and_support():
    frame = hits(RNG.random(4000) > 0.05 + 0.6 * (WEAK[BY[:3]] == 1).all(axis=1), **WEAK[BY])
    assert table(frame, BY, depth=3)["slice"][0] == "c0=1 & c1=1 & c2=1"
    assert not table(frame, BY, depth=1)["slice"].str.contains("&").any()
    assert table(frame, BY, min_support=1100)["support"].min() >= 1100
    assert table(frame, BY, min_support=5000).shape == (0, 7)


def test_an_undefined_slice_is_last_and_missing_values_are_a_slice():
    site = np.repeat(np.array(["healthy", None, "(missing)", "a & b"], object), 100)
    true = (site != "healthy") * 1
    frame = pd.DataFrame({"site": site, "true": true, "pred": true * pd.notna(site)})
    found = table(frame, "site", metric="recall").set_index("slice")
    assert list(found.index) == [
        "site=(missing)",
        "site='(missing)'",
        "site='a & b'",
        "site=healthy",
    ]
    assert found["value"].tolist()[:3] == [0, 1, 1]
    assert found.iloc[-1][["value", "p"]].isna().all()


AGES = RNG.uniform(20, 100, 2000).round(1)
DAYS = [datetime.date(2025, 1, 1) + datetime.timedelta(int(x) % 365) for x in RNG.permutation(2000)]
PEOPLE = hits(
    RNG.random(2000) > 0.1 + 0.2 * (AGES >= 80),
    age=np.where(np.arange(2000) < 50, np.nan, AGES),
    day=pd.to_datetime(DAYS),
    smokes=RNG.random(2000) < 0.3,
    site=RNG.choice(["007", "north", "$x$"], 2000),
)


@pytest.mark.parametrize(
    "form", ["pandas", "polars", "arrow", "dict", "csv", "parquet", "jsonl", "counts"]
)
def test_numbers_and_dates_are_binned_alike_in_every_form(form, tmp_path):
    by, path = ["age", "day", "smokes", "site"], tmp_path / f"people.{form}"
    writers = {
        "csv": PEOPLE.to_csv,
        "parquet": PEOPLE.to_parquet,
        "jsonl": lambda x: PEOPLE.to_json(x, orient="records", lines=True, date_format="iso"),
    }
    writers.get(form, str)(path)
    data = {
        "pandas": PEOPLE.astype({"site": "category", "age": "Float64"}),
        "polars": pl.from_pandas(PEOPLE),
        "arrow": pa.table(PEOPLE),
        "dict": PEOPLE.to_dict("list"),
        "counts": pd.concat([PEOPLE.assign(n=1), PEOPLE[:99].assign(n=0)]),
    }.get(form, path)
    found, expected = table(data, by, count="n" if form == "counts" else None), table(PEOPLE, by)
    found["slice"] = found["slice"].str.replace("true", "True").str.replace("false", "False")
    pd.testing.assert_frame_equal(
        *(x.sort_values("slice", ignore_index=True) for x in (found, expected))
    )
    sizes = expected.set_index("slice")["support"]
    assert (sizes.index[0], sizes.iloc[0]) == ("age>=80", (PEOPLE["age"] >= 80).sum())
    assert sizes[["age=(missing)", "day=[2025-04, 2025-07)"]].tolist() == [
        50,
        PEOPLE["day"].dt.quarter.eq(2).sum(),
    ]


def test_a_column_that_is_mostly_one_number():
    amounts = np.where(np.arange(1000) < 900, 0, RNG.random(1000) + 1)
    assert sorted(table(hits(amounts == 0, x=amounts), "x")["support"]) == [100, 900]


@pytest.mark.parametrize("size", [200, 60_000])
@pytest.mark.parametrize("ids", [np.arange, lambda n: np.char.add("u", np.arange(n).astype(str))])
def test_ids_are_refused(ids, size, tmp_path):
    frame = hits(np.ones(size, bool), user=ids(size))
    frame.to_csv(tmp_path / "a.csv")
    for data in (frame, tmp_path / "a.csv"):
        with pytest.raises(ValueError, match=r"'user' has [\d,]+ distinct values.*ids"):
            table(data, "user")


def test_options_and_errors():
    frame = pd.DataFrame(
        {"pred": [0.9, 0.2, 0.2, 0.5] * 40, "true": ["ill", "ill", "ok", "?"] * 40}
    )
    frame["site"] = np.arange(160) // 80
    found = cmcore.slices(
        frame, "pred", "true", "site", "recall", threshold=0.5, positive="ill", ignore_index="?"
    )
    assert [found.to_dict()[x] for x in ("recall", "support/site=0", "ignored")] == [0.5, 60, 40]
    assert "Positive class: ill; threshold: 0.5." in str(pickle.loads(pickle.dumps(found)))
    with pytest.raises(ValueError, match="did you mean 'c1'"):
        table(WEAK, "c11")
    with pytest.raises(TypeError, match="unknown option 'weights'"):
        table(WEAK, BY, weights="c1")


def test_the_plot(tmp_path):
    found = cmcore.slices(PEOPLE, "pred", "true", ["age", "site"])
    ax, first = found.plot(8, path=tmp_path / "slices.png"), found.to_pandas().iloc[0]
    labels = [x.get_text() for x in ax.get_yticklabels()]
    assert labels[0] == f"age>=80 (n={first['support']})"
    assert any(x.startswith("site=$x$") for x in labels)
    assert ax.collections[0].get_segments()[0].tolist() == [[first["low"], 0], [first["high"], 0]]
