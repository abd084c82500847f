import pytest

from tests import needs


@pytest.mark.parametrize(("strict", "outcome"), [("", pytest.skip), ("1", pytest.fail)])
def test_what_is_missing_skips_or_in_ci_fails(monkeypatch, strict, outcome):
    monkeypatch.setitem(needs.NEEDS, "absent", (lambda: None, "a unicorn"))
    monkeypatch.setenv("CMCORE_TEST_STRICT", strict)
    with pytest.raises(BaseException, match="it needs a unicorn") as caught:
        needs.require("absent")
    assert caught.type is outcome.Exception
