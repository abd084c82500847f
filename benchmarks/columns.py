"""Races for columns of text and for files, beside the engines that hold them."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cmcore
from benchmarks.data import Settings, labels, true_by_pred
from benchmarks.harness import Contender, Race, Target

NAMES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]


def _frame(size: int) -> tuple[Any, Any]:
    import polars as pl

    preds, targets = labels(size, len(NAMES))
    names = pl.Series(NAMES)
    frame = pl.DataFrame({"t": names.gather(targets), "p": names.gather(preds)})
    return frame, true_by_pred(preds, targets, len(NAMES))


def _cells(rows: Any) -> Any:
    cells = np.zeros((len(NAMES), len(NAMES)), np.int64)
    for true, predicted, count in rows:
        cells[NAMES.index(true), NAMES.index(predicted)] = count
    return cells


def _ours(name: str, count: Callable[[], Any], expected: Any) -> Contender:
    return Contender(f"cmcore, {name}", lambda _: count(), expected, lambda cm: cm.to_numpy("true"))


def _updated(frame: Any) -> Any:
    cm = cmcore.ConfusionMatrix(labels=NAMES)
    cm.update(frame["p"], frame["t"])
    return cm


def _from_data(frame: Any) -> Any:
    return cmcore.ConfusionMatrix.from_data(preds=frame["p"], targets=frame["t"])


def _grouped(frame: Any, _: None) -> Any:
    """By the streaming engine, which is several times as fast here as the eager call."""
    return frame.lazy().group_by("t", "p").len().collect(engine="streaming")


def columns(settings: Settings) -> Iterator[Race]:
    if not all(map(settings.has, ("polars", "pyarrow", "pandas"))):
        return
    import pandas as pd
    import polars as pl

    size = 10**7 // settings.shrink
    text, expected = _frame(size)
    for kind, frame, ratio in (
        ("text", text, 1),
        ("Enum", text.cast(pl.Enum(NAMES)), 3),
        ("categorical", text.cast(pl.Categorical), 3),
    ):
        held = {"Polars": frame, "Arrow": frame.to_arrow(), "pandas": frame.to_pandas()}
        contenders = [
            _ours(f"{call}, {library}", functools.partial(count, table), expected)
            for call, count in (("from_data", _from_data), ("update", _updated))
            for library, table in held.items()
        ]
        targets = [Target(ours.name, "group_by", ratio) for ours in contenders]
        grouped = functools.partial(_grouped, frame)
        contenders.append(
            Contender("Polars group_by", grouped, expected, lambda x: _cells(x.rows()))
        )
        if kind == "text":
            crossed = functools.partial(lambda x, _: pd.crosstab(x["t"], x["p"]), held["pandas"])
            contenders.append(Contender("pandas.crosstab", crossed, expected))
            targets.append(Target("cmcore, from_data, pandas", "crosstab", 3))
        yield Race(f"{size:,} rows of {kind}, K=10", contenders, targets, size)

    groups = [f"user {number}" for number in range(10**5 // settings.shrink)]
    preds, true = labels(256, 2)

    def set_up(named: bool) -> Any:
        cm = cmcore.ConfusionMatrix(2, groups=groups if named else len(groups))
        return update(cm, named)

    def update(cm: Any, named: bool) -> Any:
        cm.update(preds, true, group=groups[:256] if named else list(range(256)))
        return cm

    contenders = [
        Contender(
            name,
            functools.partial(update, named=named),
            512,
            lambda cm: cm.total,
            functools.partial(set_up, named),
        )
        for name, named in (("cmcore, by name", True), ("cmcore, by number", False))
    ]
    if len(groups) >= 256:
        yield Race(
            f"256 labels among {len(groups):,} groups",
            contenders,
            [Target("cmcore, by name", "cmcore, by number")],
        )


def files(settings: Settings) -> Iterator[Race]:
    if not all(map(settings.has, ("polars", "duckdb"))):
        return
    import duckdb

    size = 10**7 // settings.shrink
    frame, expected = _frame(size)

    def bare(path: Path, _: None) -> Any:
        with duckdb.connect() as connection:
            return connection.sql(f"SELECT t, p, count(*) FROM '{path}' GROUP BY ALL").fetchall()

    with tempfile.TemporaryDirectory() as folder:
        for suffix, write in (("csv", frame.write_csv), ("parquet", frame.write_parquet)):
            write(path := Path(folder, f"predictions.{suffix}"))
            contenders = [
                _ours("read", functools.partial(cmcore.read, path, pred="p", true="t"), expected),
                Contender(
                    "DuckDB's bare GROUP BY", functools.partial(bare, path), expected, _cells
                ),
            ]
            yield Race(
                f"{size:,} rows of {suffix}",
                contenders,
                [Target("cmcore, read", "DuckDB", 1 / 1.3)],
                size,
            )


def refusals(settings: Settings) -> Iterator[Race]:
    """A file whose other columns are probabilities and free text."""
    if not all(map(settings.has, ("polars", "duckdb"))):
        return
    size = max(10**6 // settings.shrink, 50_000)
    frame, expected = _frame(size)
    chances = np.random.default_rng(0).random(size)
    frame = frame.with_columns(
        chance=chances, text=np.char.add("an answer ", chances.astype("U12"))
    )

    def refuse(path: Path, column: str, _: None) -> bool:
        try:
            cmcore.read(path, pred=column, true="t")
        except cmcore.InputError:
            return True
        return False

    with tempfile.TemporaryDirectory() as folder:
        frame.write_csv(path := Path(folder, "predictions.csv"))
        read = _ours("read", functools.partial(cmcore.read, path, pred="p", true="t"), expected)
        others = [
            Contender(f"refusing {what}", functools.partial(refuse, path, column), True)
            for what, column in (("probabilities", "chance"), ("free text", "text"))
        ]
        goals = [Target(x.name, read.name, 1) for x in others]
        yield Race(f"{size:,} rows that are no classes", [read, *others], goals, size)


def drop_ins(settings: Settings) -> Iterator[Race]:
    if not settings.has("sklearn"):
        return
    import sklearn.metrics

    from cmcore.integrations.sklearn import confusion_matrix

    size = 10**7 // settings.shrink
    numbers = labels(size, len(NAMES))
    for kind, convert in (("text", np.array(NAMES).take), ("(N, 1) columns", lambda x: x[:, None])):
        preds, targets = map(convert, numbers)
        functions = {"cmcore": confusion_matrix, "scikit-learn": sklearn.metrics.confusion_matrix}
        contenders = [
            Contender(
                name,
                functools.partial(lambda call, _: call(), functools.partial(f, targets, preds)),
                true_by_pred(*numbers, len(NAMES)),
            )
            for name, f in functions.items()
        ]
        title = f"confusion_matrix with scikit-learn's signature, {size:,} rows of {kind}"
        yield Race(title, contenders, [Target("cmcore", "scikit-learn", 10)], size)
