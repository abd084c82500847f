"""The sparse store and kept samples, against the dense store on the same batches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import cmcore
from benchmarks.data import Settings, labels
from benchmarks.harness import Contender, Race, Target

DENSE = "cmcore, dense"
_OPTIONS: dict[str, dict[str, Any]] = {
    DENSE: {},
    "cmcore, sparse": {"store": "sparse"},
    "cmcore, keep_samples": {"keep_samples": True},
}


def _contender(
    name: str, classes: int, batch: Any, times: int, hits: int, reads: bool = False, ids: Any = None
) -> Contender:
    def run(cm: cmcore.ConfusionMatrix) -> Any:
        for _ in range(times):
            cm.update(*batch, ids=ids)
            if reads:
                cm.accuracy()
        cm.check()  # which adds up what has only been recorded
        return cm

    options = _OPTIONS[name.partition(" with ")[0].partition(": ")[0]]
    return Contender(
        name,
        run,
        hits * times,
        lambda cm: np.asarray(cm.tp).sum(),
        lambda: cmcore.ConfusionMatrix(classes, **options),
    )


def stores(settings: Settings) -> Iterator[Race]:
    size, times = 2**22 // settings.shrink, 4000 // settings.shrink
    for classes in (10, 100, 1000):
        preds, targets = labels(size, classes)
        hits = int((preds == targets).sum())
        contenders = [_contender(name, classes, (preds, targets), 1, hits) for name in _OPTIONS]
        goals = [Target("cmcore, sparse", DENSE, 0.7 if classes <= 100 else None)]
        goals.append(Target("cmcore, keep_samples", DENSE))
        yield Race(f"{size:,} labels, K={classes:,}, by store", contenders, goals, size)

    framework = "torch" if settings.has("torch") else settings.frameworks[0]
    for classes, form in ((10, "labels"), (1000, "labels"), (10, "scores")):
        preds, targets = labels(256, classes)
        given = np.eye(classes, dtype=np.float32)[preds] if form == "scores" else preds
        batch = [settings.native(framework, x) for x in (given, targets)]
        hits = int((preds == targets).sum())
        contenders = [_contender(name, classes, batch, times, hits) for name in _OPTIONS]
        with_ids = "cmcore, keep_samples with ids"
        contenders.append(_contender(with_ids, classes, batch, times, hits, ids=np.arange(256)))
        goals = [
            Target(x.name, DENSE, None if x.name == with_ids else 0.25) for x in contenders[1:]
        ]
        title = f"{times:,} batches of 256 {form} in {framework}, K={classes:,}, by store"
        yield Race(title, contenders, goals, 256 * times)

    batch = list(labels(256, 10))
    hits = int((batch[0] == batch[1]).sum())
    few, many = (f"cmcore, keep_samples: {n:,} batches" for n in (times // 4, times))
    runs = ((few, times // 4), (many, times), (DENSE, times))
    contenders = [_contender(name, 10, batch, n, hits, reads=True) for name, n in runs]
    goals = [Target(many, few, 0.2), Target(many, DENSE)]  # linear time gives 0.25, quadratic 0.06
    yield Race("A read after each batch of 256 labels", contenders, goals, 256 * times)
