import pytest

from tests import processes


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tensorflow", "jax", "torch"])
def test_keras_backend(name, tmp_path):
    settings = {"KERAS_BACKEND": name, "KERAS_HOME": str(tmp_path)}
    assert processes.run("-m", "tests.integrations.keras_cases", **settings).split()[-1] == name
