"""What an editor shows: signatures and docstrings, whose examples must run."""

import doctest
import inspect

import numpy as np
import pytest

import cmcore
from cmcore import metrics
from tests.definitions import OF_COUNTS
from tests.public_names import public_objects

CORE = ["cmcore", "cmcore.functional", "cmcore.metrics"]
PUBLIC = {
    "cmcore.functional": cmcore.functional,
    "cmcore.metrics": metrics,
    **dict(public_objects(CORE)),
}
# An inherited method is here once.
EXAMPLES = {x.__doc__: name for name, x in PUBLIC.items() if ">>>" in (x.__doc__ or "")}


@pytest.mark.parametrize("name", EXAMPLES.values())
def test_example(name):
    names = {"np": np}
    own = [cmcore] * (name.count(".") == 1 and name not in CORE)  # both have a `merge`
    for module in (cmcore, cmcore.functional, metrics, *own):
        names |= {public: getattr(module, public) for public in module.__all__}
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted > failed == 0


def test_public_functions_and_properties_are_documented():
    described = {n: x for n, x in PUBLIC.items() if inspect.isroutine(x) or isinstance(x, property)}
    assert [name for name, x in described.items() if not x.__doc__ and "._" not in name] == []


@pytest.mark.parametrize("name", OF_COUNTS)
def test_a_metrics_method_and_function_say_the_same(name):
    function, method = getattr(metrics, name), getattr(cmcore.ConfusionMatrix, name)
    assert inspect.getdoc(function)[:13] == inspect.getdoc(method)[:13] != ""
    _, *own = inspect.signature(function).parameters.values()
    _, *theirs, options = inspect.signature(method).parameters.values()
    assert [(p.name, p.kind, p.default) for p in own[:-2]] == [
        (p.name, p.kind, p.default) for p in theirs
    ]
    assert options.annotation == "Unpack[MetricOptions]"
    assert [p.name for p in own[-2:]] == ["exclude", "zero_division"]
