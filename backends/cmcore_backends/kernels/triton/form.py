"""All that a variant of the kernel is compiled for. The kernel reads it as one constant."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

from cmcore._core.spec import SIDE_COUNTERS

PLANE, ROW, COLUMN, CLASS = range(4)  # the axes that an operand has strides for
VECTOR_BYTES = 16
ITEM_SIZES = {
    "bool": 1,
    "bfloat16": 2,
    **{f"float{8 * size}": size for size in (2, 4, 8)},
    **{f"{sign}int{8 * size}": size for sign in ("", "u") for size in (1, 2, 4, 8)},
}


def _triton_type(name: str) -> Any:
    import triton.language as tl

    return getattr(tl, name)


@dataclass(frozen=True)
class Access:
    """How an operand lies in memory, as far as that is known before a launch."""

    dtype: str
    step: int | None = None  # from one sample of a plane to the next; None if a launch says
    is_split: bool = False  # whether rows and columns need a stride each
    vector: int = 1  # elements that one aligned load may take
    classes: int = 0  # along its class axis, if it has one
    classes_adjoin: bool = False

    @property
    def item_size(self) -> int:
        return ITEM_SIZES[self.dtype]

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def element(self) -> Any:
        return _triton_type("uint8" if self.dtype == "bool" else self.dtype)

    @property
    def compared(self) -> Any:
        """A type of at least 32 bits that holds every value."""
        bits = 64 if self.item_size == 8 or self.dtype == "uint32" else 32
        return _triton_type(f"{'float' if self.is_float else 'int'}{bits}")

    @property
    def least(self) -> float:
        return -math.inf if self.is_float else -(2 ** (self.compared.primitive_bitwidth - 1))


@dataclass(frozen=True)
class Labels:
    """How an operand's labels become positions. Every number here fits in `bits`."""

    bits: int
    lowest: int
    highest: int  # below `lowest` if the dtype holds no label at all
    first: int = 0  # the position of `lowest`, where there is no table
    has_table: bool = False  # with a position for each value from the lowest on
    searched: int = 0  # or else so many sorted values, and then their positions
    ignored: tuple[int, ...] = ()
    ignores_nan: bool = False

    @property
    def integer(self) -> Any:
        return _triton_type(f"int{self.bits}")


@dataclass(frozen=True)
class CutSearch:
    number: int
    kind: Literal["one", "by label", "even", "any"]
    is_narrow: bool  # whether scores and cuts are compared in float32
    is_flipped: bool  # whether the first class is the positive one
    checks_range: bool  # whether a score outside 0 to 1 is invalid

    @property
    def real(self) -> Any:
        return _triton_type("float32" if self.is_narrow else "float64")


@dataclass(frozen=True)
class Tiles:
    """A program takes `samples` at a time, and of those `width` classes at a time."""

    samples: int
    width: int
    unroll: int
    warps: int
    registers: int = 64  # of a thread, at most

    @property
    def threads(self) -> int:
        return 32 * self.warps

    @property
    def at_once(self) -> int:
        """How many programs one processor has the registers for."""
        return max(2**16 // (self.registers * self.threads), 1)


@dataclass(frozen=True)
class Private:
    """A program's own counters, in shared memory: all the bins, or else a cache of them."""

    slots: int  # bin `i` belongs in slot `i % slots`
    is_cache: bool
    copies: int  # of weighted slots, which threads would otherwise have to queue for
    item_size: int

    @property
    def tags_at(self) -> int:
        return self.slots * self.copies * self.item_size

    @property
    def size(self) -> int:
        """In bytes, and a multiple of 8."""
        return -(-(self.tags_at + 4 * self.slots * self.is_cache) // 8) * 8


@dataclass(frozen=True)
class Form:
    shape: tuple[int, int, int]
    tables: int  # of one group
    streams: Literal["one", "classwise", "each class"]
    preds: Access
    targets: Access
    mask: Access | None
    weights: Access | None
    group: Access | None
    record: Access | None  # if the batch is to be recorded, not counted
    pred_labels: Labels | None
    target_labels: Labels  # of a one-hot target, for the position of its class
    group_labels: Labels | None
    cuts: CutSearch | None
    most_rank: int | None
    catch_all: int | None
    is_weighted: bool
    keeps_scores: bool
    label_axis: int | None  # of multilabel data: PLANE, ROW or COLUMN
    has_planes: bool
    tiles: Tiles
    private: Private | None

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    @property
    def bins(self) -> int:
        return self.cells + SIDE_COUNTERS

    @property
    def index(self) -> Any:
        return _triton_type("int32" if self.bins < 2**31 else "int64")

    @property
    def operands(self) -> tuple[Access | None, ...]:
        return self.preds, self.targets, self.mask, self.weights, self.group

    @property
    def shared_bytes(self) -> int:
        """The private counters, and after them room to hand a tile from thread to thread."""
        if self.private is None:
            return 0
        handed = self.tiles.samples * (12 if self.is_weighted else 4) * (self.tiles.width > 1)
        return self.private.size + handed
