from tests import processes


def test_strict_mypy_tells_right_programs_from_wrong_ones():
    assert "Success" in processes.run("-m", "mypy", "--strict", "tests/typed_usage.py")
