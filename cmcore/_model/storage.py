"""How much of each table of rows and columns is kept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Protocol

from cmcore._model.arrays import Array

MAX_CELLS = 2**30
MAX_SPARSE_CELLS = 2**62  # that could occur
MAX_SPARSE_AXIS = 2**28


class Storage(Protocol):
    name: ClassVar[str]
    streams: ClassVar[int]  # how many counters of a table one sample adds to

    def table_shape(self, rows: int, columns: int) -> tuple[int, int]: ...

    def each_sample_once(self, tables: Array) -> Array:
        """The counters that add up to the number of samples."""

    def check_whole(self, purpose: str) -> None:
        """Raises unless every cell is kept."""


@dataclass(frozen=True)
class Dense(Storage):
    """Every cell."""

    name = "dense"
    streams = 1

    def table_shape(self, rows: int, columns: int) -> tuple[int, int]:
        return rows, columns

    def each_sample_once(self, tables: Array) -> Array:
        return tables

    def check_whole(self, purpose: str) -> None:
        pass


@dataclass(frozen=True)
class Classwise(Storage):
    """Three rows: each class's true positives, false positives and false negatives."""

    name = "classwise"
    streams = 2

    def table_shape(self, rows: int, columns: int) -> tuple[int, int]:
        return 3, columns

    def each_sample_once(self, tables: Array) -> Array:
        return tables[..., ::2, :]

    def check_whole(self, purpose: str) -> None:
        raise needs_every_cell(purpose)


@dataclass(frozen=True)
class Sparse(Dense):
    """Only the cells that occur. They lie beside the counters, which are just the side bins."""

    name = "sparse"


DENSE, SPARSE = Dense(), Sparse()
STORAGES: dict[str, Storage] = {"dense": DENSE, "classwise": Classwise(), "sparse": SPARSE}


def needs_every_cell(purpose: str) -> ValueError:
    return ValueError(
        f'{purpose} needs every cell of the matrix, and store="classwise" keeps only the '
        'diagonal and the margins; count with store="dense" or "sparse"'
    )
