import os
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from cmcore import InvalidLabelError
from cmcore.integrations.dask import confusion_matrix
from tests import manual, oracle

PREDS, TARGETS = oracle.labels((20, 31), 3)


def test_differently_chunked_scores_mask_and_weights():
    scores = da.from_array(np.eye(3)[PREDS].swapaxes(1, 2), (7, 2, 3))
    mask, weights = PREDS[:, :1] > 0, TARGETS / 4
    cm = confusion_matrix(
        scores,
        da.from_array(TARGETS[:, None], (3, 1, 9)),
        mask=da.from_array(mask[:, None], 6),
        weights=weights,
        group=da.arange(20, chunks=4) % 2,
        num_classes=3,
        weighted=True,
        groups=2,
    )
    assert (cm.to_numpy().tolist(), cm.ignored, 0) == oracle.count(
        PREDS, TARGETS, 3, (), mask, weights
    )
    assert cm.group(1).total == (mask * weights)[1::2].sum()


def test_unknown_chunk_sizes_and_errors():
    preds, targets = da.from_array(PREDS.ravel(), 50), da.from_array(TARGETS.ravel(), 70)
    cm = confusion_matrix(preds[targets > 0], targets[targets > 0], num_classes=3)
    assert cm.to_numpy().tolist() == oracle.count(PREDS, TARGETS, 3, [0])[0]
    assert confusion_matrix(preds[:0], targets[:0], num_classes=3).total == 0
    with pytest.raises(InvalidLabelError, match="such as 2"):
        confusion_matrix(preds, targets, num_classes=2)
    with pytest.raises(ValueError, match="do not fit"):
        confusion_matrix(preds[1:], targets, num_classes=3)


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_columns_in_the_recipe(dtype):
    names = np.array(["cat", "dog", "dog"])
    table = pd.DataFrame(
        {"predicted": names[PREDS.ravel()], "true": names[TARGETS.ravel()]}, dtype=dtype
    )
    cm = manual.run_section("recipes", "Dask", {"frame": dd.from_pandas(table, 7)})["cm"]
    assert cm.to_numpy().tolist() == oracle.count(PREDS > 0, TARGETS > 0, 2)[0]


def test_cluster_that_loses_a_worker(tmp_path):
    def read(chunk, block_id=None):
        marker = Path(tmp_path, "lost")
        if block_id == (40,) and not marker.exists():
            marker.touch()
            os._exit(1)  # this worker dies, with the partial sums that it holds
        return chunk % 3

    numbers = da.arange(6_400_000, chunks=100_000)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        whole = confusion_matrix(numbers % 3, numbers % 2, num_classes=3)
        preds = numbers.map_blocks(read, meta=np.empty(0, int))
        after_loss = confusion_matrix(preds, numbers % 2, num_classes=3)
    assert (tmp_path / "lost").exists()
    assert after_loss == whole
    assert whole.total == 6_400_000
    assert whole.to_numpy().tolist() == [
        [1_066_667, 1_066_667, 0],
        [1_066_666, 1_066_667, 0],
        [1_066_667, 1_066_666, 0],
    ]
