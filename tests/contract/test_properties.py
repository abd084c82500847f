"""Every framework and kernel against a plain loop and scikit-learn, on random batches."""

import numpy as np
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st

from cmcore import ConfusionMatrix
from tests import oracle, seeded

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
seeds = st.integers(0, 2**32)
shapes = st.lists(st.sampled_from([1, 2, 5, 37]), min_size=1, max_size=2).map(tuple)


def scattered(backend, array, rng):
    """The same values, in whatever odd memory the framework allows."""
    if backend.name not in ("numpy", "torch"):
        return backend(array)
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, 2, -1] if backend.name == "numpy" else [1, 1, 2], array.ndim)
    dtype = array.dtype.newbyteorder(rng.choice(["<", ">"]) if backend.name == "numpy" else "=")
    memory = np.zeros(np.array(array.shape)[order] * np.abs(steps), dtype)
    view = memory[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view[...] = array
    return view if backend.name == "numpy" else backend.module.from_numpy(view)


def fitted(backend, array, dtype):
    """`array` as the framework would hold it: JAX has no 64-bit types."""
    return array.astype(dtype.replace("64", "32") if backend.name == "jax" else dtype)


@seeded.examples(15)
@given(
    seeds,
    shapes,
    st.sampled_from([1, 2, 19, 130, 300]),
    st.tuples(*[st.sampled_from([*INTEGERS, "float32", "float64"])] * 2),
    st.lists(st.sampled_from([-100, -1, 0, 255, 2**40]), max_size=2),
    st.booleans(),
)
def test_labels(backend, seed, shape, classes, dtypes, ignore, has_mask):
    rng = np.random.default_rng(seed)
    odd = [-100, -1, 255, 256, classes, 2**31, 2**32, 2**63 - 1]
    preds, targets = (
        fitted(backend, np.where(rng.random(shape) < 0.2, rng.choice(odd, shape), x), dtype)
        for x, dtype in zip(oracle.labels(shape, classes, seed), dtypes, strict=True)
    )
    mask = rng.random(shape) < 0.8 if has_mask else None
    cm = ConfusionMatrix(classes, ignore_index=ignore, on_invalid="skip")
    cm.update(
        scattered(backend, preds, rng),
        scattered(backend, targets, rng),
        mask=scattered(backend, mask, rng) if has_mask else None,
    )
    expected = oracle.count(preds, targets, classes, ignore, mask)
    assert (cm.to_numpy().tolist(), cm.ignored, cm.invalid) == expected


@seeded.examples(15)
@given(
    seeds,
    shapes,
    st.sampled_from([2, 3, 8, 19, 33, 129, 300]),
    st.sampled_from(["float16", "float32", "float64"]),
    st.sampled_from([1, -1]),
)
def test_scores(backend, seed, shape, classes, dtype, axis):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(*shape, classes)).round(1) - rng.choice([0, 9])
    special = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], scores.shape)
    scores = np.where(rng.random(scores.shape) < 0.5 / classes, special, scores)
    scores = fitted(backend, np.moveaxis(scores, -1, axis), dtype)
    targets = rng.integers(classes, size=shape)
    cm = ConfusionMatrix(classes, class_axis=axis, on_invalid="skip")
    cm.update(scattered(backend, scores, rng), scattered(backend, targets, rng))
    expected = oracle.count(oracle.first_maxima(scores, axis), targets, classes)
    assert (cm.to_numpy().tolist(), cm.ignored, cm.invalid) == expected


@seeded.examples(6)
@given(
    seeds, st.sampled_from([2, 7, 70]), st.lists(st.integers(0, 6000), max_size=3), st.booleans()
)
def test_batch_splits_agree_with_scikit_learn(backend, seed, classes, cuts, weighted):
    preds, targets = oracle.labels(6000, classes, seed)
    weights = np.random.default_rng(seed).integers(9, size=6000) / 8 if weighted else None
    cm = ConfusionMatrix(classes, rows="true", weighted=weighted)
    for part in np.split(np.arange(6000), sorted(cuts)):
        backend.update(cm, preds[part], targets[part], weights=weights[part] if weighted else None)
    expected = sklearn.metrics.confusion_matrix(
        targets, preds, labels=range(classes), sample_weight=weights
    )
    assert np.array_equal(cm.to_numpy(), expected)
