"""That the benchmarks run and check their answers. Nothing here looks at a time."""

import json

import numpy as np
import pytest

from benchmarks.devices import put
from benchmarks.harness import Contender, Race, Target, run_race
from tests import processes


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.needs("linux")
def test_quick_run(tmp_path):
    options = ("--quick", "--rounds", 1, "--framework", "numpy", "torch", "--out", tmp_path)
    output = processes.run("-m", "benchmarks", *options)
    results = json.loads((tmp_path / "benchmarks.json").read_text())
    assert all(race["title"] in output and race["ratios"] for race in results["races"])
    assert results["memory"][-1]["labels"] == 5 * 10**9 // 64
    assert (tmp_path / "benchmarks.png").read_bytes()[1:4] == b"PNG"


def test_contenders_take_turns_and_wrong_answers_stop_the_run():
    turns, right = [], [Contender(name, lambda _: [1, 2], [1, 2]) for name in ("cmcore", "peer")]
    result = run_race(Race("a race", right, [Target("cmcore", "peer")]), 2, 0, turns.append)
    assert turns == ["cmcore", "peer"] * 3
    assert (
        result["ratios"][0]["measured"] == result["seconds"]["peer"] / result["seconds"]["cmcore"]
    )
    with pytest.raises(AssertionError, match="cheat gave a wrong answer"):
        run_race(Race("a race", [Contender("cheat", lambda _: [1, 3], [1, 2])]), 1, 0, turns.append)


def test_data_that_falls_back_to_the_cpu_is_noticed():
    with pytest.raises(AssertionError, match=r"should be on cuda is on .*CPU"):
        put("tensorflow", np.zeros(3), "cuda")


def test_a_failure_of_the_gpus_kernel_is_recorded_and_the_race_goes_on():
    kernel = Contender("cmcore", lambda _: [0], [1], environment={"CMCORE_KERNEL": "triton"})
    others = [Contender(name, lambda _: [1], [1]) for name in ("cmcore, portable", "peer")]
    result = run_race(Race("a race", [kernel, *others], [Target("cmcore", "peer")]), 1, 0, str)
    assert "wrong answer" in result["failures"]["cmcore"]
    assert list(result["seconds"]) == ["cmcore, portable", "peer"]
