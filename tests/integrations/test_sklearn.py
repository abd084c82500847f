import inspect
import pickle
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st

from cmcore.integrations import sklearn as ours
from cmcore.integrations.sklearn import scorer
from tests import oracle, seeded

POOLS = [
    [0, 1],
    [0, 1, 2, 31, 32],
    [-3, 7, 100],
    [0, 10**6, 2**62],
    [False, True],
    [0.0, 1.0, 2.0],
    [0.0, 0.5, float("nan")],
    ["cat", "dog", "pig"],
    list(range(40)),
]


def outcome(function, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **options)
        except (ValueError, TypeError) as error:
            return type(error), str(error)
    form = (result.dtype, result.tolist()) if isinstance(result, np.ndarray) else result
    return repr(form), {str(warning.message) for warning in caught}


@st.composite
def calls(draw):
    pool, size = draw(st.sampled_from(POOLS)), draw(st.sampled_from([0, 1, 2, 9, 60]))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    form = draw(st.sampled_from([np.array, np.array, np.ndarray.tolist, pd.Series, np.vstack]))
    other_pool = draw(st.sampled_from([pool] * 9 + POOLS[:6]))
    true, pred = rng.choice(pool, size), rng.choice(other_pool, size + (rng.random() < 0.05))
    if pool is other_pool and len(true) == len(pred):
        pred = np.where(rng.random(size) < draw(st.sampled_from([0, 0.7, 1])), true, pred)
    weights = [None, None, rng.integers(3, size=size), rng.integers(-1, 9, size) / 4]
    options = {
        "labels": draw(st.sampled_from([None, None, pool[::-1], pool[:1], [99], []])),
        "sample_weight": weights[draw(st.integers(0, 3))],
    }
    return [form(x) if size else x for x in (true, pred)], options


OWN_OPTIONS = {
    "confusion_matrix": {"normalize": st.sampled_from([None, None, "true", "pred", "all", "rows"])},
    "multilabel_confusion_matrix": {"samplewise": st.sampled_from([False, False, False, True])},
    "classification_report": {
        "digits": st.sampled_from([2, 4]),
        "output_dict": st.booleans(),
        "zero_division": st.sampled_from(["warn", 1.0, np.nan]),
        "target_names": st.sampled_from([None, None, None, ["a", "b 1.0", "c"]]),
    },
}


@pytest.mark.parametrize("name", OWN_OPTIONS)
@seeded.examples(300)
@given(call=calls(), data=st.data())
def test_results_warnings_and_errors_are_scikit_learns(name, call, data):
    arguments, options = call
    options |= data.draw(st.fixed_dictionaries(OWN_OPTIONS[name]))
    theirs = outcome(getattr(sklearn.metrics, name), *arguments, **options)
    assert outcome(getattr(ours, name), *arguments, **options) == theirs


@pytest.mark.parametrize("name", OWN_OPTIONS)
def test_signatures(name):
    def parameters(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(parameter.name, parameter.kind, parameter.default) for parameter in found]

    assert parameters(ours) == parameters(sklearn.metrics)


@pytest.mark.parametrize("name", OWN_OPTIONS)
@pytest.mark.parametrize("shape", [(500,), (50, 3)], ids=["labels", "indicators"])
def test_native_tensors(framework, name, shape):
    preds, targets = oracle.labels(shape, 2 if len(shape) > 1 else 40)
    options = {"sample_weight": np.arange(shape[0]) / 4, "labels": [2, 0]}
    native = {key: framework(x) for key, x in options.items()}
    for own, other in (({}, {}), (native, options)):
        mine = outcome(getattr(ours, name), framework(targets), framework(preds), **own)
        assert mine == outcome(getattr(sklearn.metrics, name), targets, preds, **other)


@pytest.mark.parametrize("values", [range(10), range(-5, 300), [0, 10**9]])
def test_scikit_learn_sees_only_the_pairs(monkeypatch, values):
    preds, targets = (np.array(values)[x] for x in oracle.labels(10**6, len(values)))
    expected, theirs = (
        sklearn.metrics.confusion_matrix(targets, preds),
        sklearn.metrics.confusion_matrix,
    )

    def watched(y_true, **rest):
        assert len(y_true) <= len(values) ** 2
        return theirs(y_true, **rest)

    monkeypatch.setattr(sklearn.metrics, "confusion_matrix", watched)
    assert np.array_equal(ours.confusion_matrix(targets, preds), expected)


@pytest.mark.parametrize(
    "name", ["confusion_matrix", "classification_report", "multilabel_confusion_matrix"]
)
@pytest.mark.parametrize(
    "form", [np.array, list, lambda x: np.array(x)[:, None], lambda x: np.array(x, object)]
)
@pytest.mark.parametrize("values", [["b", "a", "cc"], [4, 2, 0]])
def test_text_and_columns_are_condensed(name, form, values, monkeypatch):
    true, predicted = (form([values[i] for i in x]) for x in oracle.labels(500, 3))
    if np.asarray(true).dtype == object and not isinstance(values[0], str):
        true, predicted = true.astype(int), predicted.astype(int)
    theirs, sizes = getattr(sklearn.metrics, name), []
    expected = theirs(true, predicted)
    monkeypatch.setattr(
        sklearn.metrics, name, lambda **x: sizes.append(len(x["y_true"])) or theirs(**x)
    )
    assert np.array_equal(getattr(ours, name)(true, predicted), expected)
    assert sizes == [9]


def test_integer_weights_past_the_precision_of_floats():
    weights = np.array([2**62 + 1, 2**53 + 1, 3])
    found = ours.confusion_matrix([0, 1, 1], [0, 1, 1], sample_weight=weights)
    assert found.tolist() == [[2**62 + 1, 0], [0, 2**53 + 4]]


@pytest.mark.parametrize("task", ["binary", "first is positive", "multiclass", "multilabel"])
def test_scorer_gives_scikit_learns_figures(task):
    from sklearn.linear_model import LogisticRegression, RidgeClassifier
    from sklearn.metrics import get_scorer, make_scorer, recall_score
    from sklearn.model_selection import cross_validate
    from sklearn.neighbors import KNeighborsClassifier

    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 3))
    noisy = x + rng.normal(size=x.shape)
    y, model, area, options = noisy[:, 0] > 0, LogisticRegression(), "roc_auc", {}
    if task == "first is positive":
        y, model, options = (
            np.where(y, "abnormal", "normal"),
            RidgeClassifier(),
            {"pos_label": "abnormal"},
        )
    elif task == "multiclass":
        y, area, options = noisy.argmax(1), "roc_auc_ovr", {"average": "macro"}
    elif task == "multilabel":
        y, model, options = noisy > 0, KNeighborsClassifier(), {"average": "macro"}
    peers = {"recall": make_scorer(recall_score, **options), "roc_auc": get_scorer(area)}
    expected = cross_validate(model, x, y, scoring=peers, error_score="raise")
    scoring = pickle.loads(pickle.dumps(scorer(["recall", "fnr", "roc_auc"])))
    found = cross_validate(model, x, y, scoring=scoring, error_score="raise")
    assert found["test_recall"] == pytest.approx(expected["test_recall"])
    assert found["test_neg_fnr"] == pytest.approx(expected["test_recall"] - 1)
    assert found["test_roc_auc"] == pytest.approx(expected["test_roc_auc"])


def test_scorer_predicts_once_and_guesses_no_positive_class():
    from sklearn.model_selection import GridSearchCV
    from sklearn.tree import DecisionTreeClassifier

    x, y = np.arange(40)[:, None] % 4, np.array(["cat", "dog"] * 20)
    scoring = scorer(["f1", "fpr"], positive="cat")
    grid = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 3]}, scoring=scoring)
    model = grid.set_params(refit="f1").fit(x, y).best_estimator_
    assert grid.best_params_ == {"max_depth": 3}
    with mock.patch.object(model, "predict", wraps=model.predict) as predict:
        assert scoring(model, x, y) == {"f1": 1, "neg_fpr": 0}
    assert predict.call_count == 1
    assert scorer("accuracy")(model, x, y) == 1
    with pytest.raises(ValueError, match="positive="):
        scorer("f1")(model, x, y)
