"""Counting as a plain Python loop, and data to count."""

import numpy as np


def count(preds, targets, classes, ignore=(), mask=None, weights=None):
    """(matrix[pred][true], ignored, invalid) of labels."""
    values = list(range(classes)) if isinstance(classes, int) else list(classes)
    position = {value: number for number, value in enumerate(values)}
    matrix = [[0] * len(values) for _ in values]
    ignored = invalid = 0
    shape = np.shape(targets)
    columns = (preds, targets, True if mask is None else mask, 1 if weights is None else weights)
    flat = [np.broadcast_to(column, shape).ravel().tolist() for column in columns]
    for pred, target, is_kept, weight in zip(*flat, strict=True):
        if not is_kept or target in ignore:
            ignored += 1
        elif pred in position and target in position and 0 <= weight < float("inf"):
            matrix[position[pred]][position[target]] += weight
        else:
            invalid += 1
    return matrix, ignored, invalid


def first_maxima(scores, axis=-1):
    """The first largest score's class, or -1 beside a NaN."""
    moved = np.moveaxis(np.asarray(scores, np.float64), axis, -1)
    rows = moved.reshape(-1, moved.shape[-1]).tolist()
    found = [-1 if any(x != x for x in row) else row.index(max(row)) for row in rows]
    return np.array(found, np.int64).reshape(moved.shape[:-1])


def labels(shape, classes, seed=0):
    """(preds, targets), with errors that are not symmetric."""
    rng = np.random.default_rng(seed)
    targets = rng.integers(classes, size=shape)
    wrong = np.minimum(rng.integers(classes, size=shape), rng.integers(classes, size=shape))
    return np.where(rng.random(shape) < 0.6, targets, wrong), targets


def samples_of(matrix):
    """(preds, targets) that give matrix[pred][true]."""
    preds, targets = np.indices(np.shape(matrix)).reshape(2, -1)
    return np.repeat(preds, np.ravel(matrix)), np.repeat(targets, np.ravel(matrix))
