"""Marks for some of a test's cases."""

import pytest


def exhaustive_but_for(quicker, functions):
    """The functions' names as cases, of which CI runs only the `quicker` ones."""
    names = [function.__name__ for function in functions]
    assert set(quicker) <= set(names)
    return [pytest.param(x, marks=[pytest.mark.exhaustive] * (x not in quicker)) for x in names]
