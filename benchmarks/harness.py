"""Runs contenders in turns, checks every answer, and keeps the median times."""

from __future__ import annotations

import gc
import os
import statistics
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest import mock

import numpy as np


@dataclass
class Contender:
    """`run(set_up())` is timed. What `read` makes of its result must equal `expected`."""

    name: str
    run: Callable[[Any], Any]
    expected: Any
    read: Callable[[Any], Any] = np.asarray
    set_up: Callable[[], Any] = lambda: None
    tolerance: float = 0.0
    environment: Mapping[str, str] = field(default_factory=dict)


class Target(NamedTuple):
    """`ours` should be `ratio` times as fast as the fastest whose name holds `peer`."""

    ours: str
    peer: str
    ratio: float | None = None


@dataclass
class Race:
    title: str
    contenders: Sequence[Contender]
    targets: Sequence[Target] = ()
    samples: int = 0
    input_bytes: int = 0
    axis: tuple[str, int] | None = None  # its place in a chart of scaling
    is_long: bool = False  # so that one timed round must do


def time_once(contender: Contender, pause: float) -> float:
    with mock.patch.dict(os.environ, contender.environment):  # which is slow, so outside the clock
        state = contender.set_up()
        time.sleep(pause)  # lets the last contender's worker threads stop spinning
        gc.disable()
        try:
            start = time.perf_counter()
            result = contender.run(state)
            seconds = time.perf_counter() - start
        finally:
            gc.enable()
    answer, expected = np.asarray(contender.read(result)), np.asarray(contender.expected)
    is_shaped = answer.shape == expected.shape
    if not (is_shaped and np.allclose(answer, expected, rtol=contender.tolerance, atol=0)):
        raise AssertionError(f"{contender.name} gave a wrong answer")
    return seconds


def run_race(
    race: Race, rounds: int, pause: float, on_turn: Callable[[str], Any]
) -> dict[str, Any]:
    times: dict[str, list[float]] = {contender.name: [] for contender in race.contenders}
    failures: dict[str, str] = {}
    for _ in range(2 if race.is_long else 1 + rounds):
        for contender in race.contenders:
            on_turn(contender.name)
            try:
                if contender.name not in failures:
                    times[contender.name].append(time_once(contender, pause))
            except (AssertionError, RuntimeError) as error:
                if contender.environment.get("CMCORE_KERNEL") != "triton":
                    raise
                # A GPU is hard to come by, so the portable path and the peers are still timed.
                failures[contender.name] = "".join(traceback.format_exception(error))
                del times[contender.name]
    # The first round compiles and warms up.
    seconds = {name: statistics.median(taken[1:]) for name, taken in times.items()}
    return {
        "title": race.title,
        "samples": race.samples,
        "input_bytes": race.input_bytes,
        "axis": race.axis,
        "seconds": seconds,
        "failures": failures,
        "ratios": [ratio for target in race.targets if (ratio := _ratio(target, seconds))],
    }


def _ratio(target: Target, seconds: dict[str, float]) -> dict[str, Any] | None:
    peers = [name for name in seconds if target.peer in name and name != target.ours]
    peers = [name for name in peers if "cmcore" in target.peer or "cmcore" not in name]
    peers = [target.peer] if target.peer in seconds else peers
    if target.ours not in seconds or not peers:
        return None
    peer = min(peers, key=seconds.__getitem__)
    measured = seconds[peer] / seconds[target.ours]
    return {"ours": target.ours, "peer": peer, "measured": measured, "target": target.ratio}
