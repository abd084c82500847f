import pytest

from tests.integrations import ranks


@pytest.mark.slow
def test_three_gloo_processes():
    assert ranks.launch("gloo", 3) == ["done"] * 3


@pytest.mark.slow
def test_two_jax_processes():
    assert ranks.launch("jax_processes", 2) == ["done"] * 2


@pytest.mark.slow
def test_lightning_and_the_ddp_recipe_on_two_processes():
    assert ranks.launch("lightning_validation", 2) == ["done"] * 2


def test_a_resume_is_exact_or_refused():
    assert ranks.launch("resume", 2) == ["done"] * 2
