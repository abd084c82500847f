"""A framework, as the parts that its adapter supplies."""

from __future__ import annotations

from dataclasses import dataclass

from cmcore._backend.arrays import Arrays
from cmcore._backend.counters import Counters, Keeper, Readout
from cmcore._backend.transport import SumOverReplicas, Transport
from cmcore._inputs.ops import BatchOps
from cmcore._model.options import Framework


@dataclass(frozen=True, eq=False)
class Backend:
    name: Framework
    ops: BatchOps
    arrays: Arrays
    counters: Counters
    readout: Readout
    keeper: Keeper
    transport: Transport | None = None
    sum_over_replicas: SumOverReplicas | None = None
