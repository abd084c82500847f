"""`+` and `merge` obey one rule. integrations/ranks.py holds `all_reduce` to the same pairs."""

import pytest

from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore import functional as F
from tests.counting import pairs


def merged(a, b):
    return type(a).from_state(F.merge(a.to_state(), b.to_state()))


def test_what_adds_also_merges(framework):
    for name, (first, second, total) in pairs.combinable(framework=framework.name).items():
        for a, b in ((first, second), (second, first)):
            assert (a + b).total == total, name
            # A state does not know whether its samples came several to an entry.
            assert merged(a, b).state_dict() == (a + b).state_dict() | {"nested": 2}, name


@pytest.mark.parametrize("combine", [merged, lambda a, b: a + b])
def test_what_does_not_add_does_not_merge(framework, combine):
    for topic, (a, b) in pairs.clashing(framework=framework.name).items():
        with pytest.raises(ValueError, match=f"different {topic}"):
            combine(a, b)


@pytest.mark.parametrize("combine", [merged, lambda a, b: a + b])
def test_a_lenient_part_hides_nothing_of_a_strict_one(combine):
    lenient = pairs.counted(ConfusionMatrix(2, on_invalid="skip"), preds=[1, 7])
    with pytest.raises(InvalidLabelError):
        combine(lenient, lenient.copy(on_invalid="raise"))


@pytest.mark.jax
def test_traced_states_must_agree_in_their_options():
    import jax

    with pytest.raises(ValueError, match="must agree in weighted"):
        jax.jit(F.merge)(F.empty(2, framework="jax"), F.empty(2, framework="jax", weighted=True))
