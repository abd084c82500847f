"""Where a tile's samples are. Samples lie in planes of rows and columns, and a tile in one plane.

A tile is (its plane, its first sample's place there, how many samples it has, the row's length).
An operand is (its address, its four strides).
"""

import triton
import triton.language as tl

from cmcore_backends.kernels.triton import form

_PLANE = tl.constexpr(form.PLANE)
_ROW = tl.constexpr(form.ROW)
_COLUMN = tl.constexpr(form.COLUMN)
_CLASS = tl.constexpr(form.CLASS)


@triton.jit
def tile_at(number: tl.tensor, sizes: tl.tuple, FORM: tl.constexpr) -> tl.tuple:
    plane_length, columns, tiles_in_plane = sizes[0], sizes[1], sizes[2]
    plane = tl.full([], 0, tl.int32)
    number = plane + number  # the interpreter's loops give Python's integers
    if FORM.has_planes:
        plane = (number.to(tl.uint32) // tiles_in_plane.to(tl.uint32)).to(tl.int32)
        number -= plane * tiles_in_plane.to(tl.int32)
    start = number.to(tl.int64) * FORM.tiles.samples
    length = tl.minimum(plane_length - start, FORM.tiles.samples).to(tl.int32)
    if FORM.label_axis == _COLUMN:
        columns = tl.full([], FORM.tables, tl.int32)  # dividing by a constant is cheap
    return plane, start, length, columns


@triton.jit
def is_inside(tile: tl.tuple, FORM: tl.constexpr) -> tl.tensor:
    return tl.arange(0, FORM.tiles.samples) < tile[2]


@triton.jit
def _row_and_column(tile: tl.tuple, FORM: tl.constexpr) -> tl.tuple:
    place = (tile[1].to(tl.int32) + tl.arange(0, FORM.tiles.samples)).to(tl.uint32)
    row = place // tile[3].to(tl.uint32)
    return row.to(tl.int32), (place - row * tile[3].to(tl.uint32)).to(tl.int32)


@triton.jit
def labels_in(tile: tl.tuple, FORM: tl.constexpr) -> tl.tensor:
    """Which label each entry of multilabel data is about."""
    if FORM.label_axis == _PLANE:
        labels = tile[0] + tl.zeros([FORM.tiles.samples], tl.int32)
    elif FORM.label_axis == _ROW:
        labels = tl.minimum(_row_and_column(tile, FORM)[0], FORM.tables - 1)
    elif FORM.label_axis == _COLUMN:
        labels = _row_and_column(tile, FORM)[1]
    else:
        labels = tl.zeros([FORM.tiles.samples], tl.int32)
    return labels


@triton.jit
def _stride(strides: tl.tuple, AXIS: tl.constexpr, ACCESS: tl.constexpr) -> tl.tensor:
    """Rounding changes nothing, but tells the compiler that loads are aligned."""
    return strides[AXIS].to(tl.int64) // ACCESS.vector * ACCESS.vector


@triton.jit
def class_stride(operand: tl.tuple, ACCESS: tl.constexpr) -> tl.tensor:
    return _stride(operand[1], _CLASS, ACCESS)


@triton.jit
def pointer_to(address: tl.tensor, TYPE: tl.constexpr) -> tl.tensor:
    if not address.dtype.is_ptr():
        address = address.to(tl.int64).to(tl.pointer_type(TYPE))
    return address


@triton.jit
def _plane_offset(strides: tl.tuple, tile: tl.tuple, ACCESS: tl.constexpr) -> tl.tensor:
    return tile[0] * _stride(strides, _PLANE, ACCESS)


@triton.jit
def _moved(
    origin: tl.tensor, strides: tl.tuple, tile: tl.tuple, ACCESS: tl.constexpr, FORM: tl.constexpr
) -> tl.tensor:
    """`origin`, a pointer or a number, moved on to each sample."""
    lanes = tl.arange(0, FORM.tiles.samples)
    origin += _plane_offset(strides, tile, ACCESS)
    if ACCESS.is_split:
        row, column = _row_and_column(tile, FORM)
        moved = origin + row * _stride(strides, _ROW, ACCESS)
        moved += column * _stride(strides, _COLUMN, ACCESS)
    elif ACCESS.step is None:
        moved = origin + (tile[1] + lanes) * _stride(strides, _COLUMN, ACCESS)
    else:
        moved = origin + tile[1] * ACCESS.step + lanes * ACCESS.step
    return moved


@triton.jit
def offsets(
    strides: tl.tuple, tile: tl.tuple, ACCESS: tl.constexpr, FORM: tl.constexpr
) -> tl.tensor:
    return _moved(tl.full([], 0, tl.int64), strides, tile, ACCESS, FORM)


@triton.jit
def pointers(
    operand: tl.tuple, tile: tl.tuple, ACCESS: tl.constexpr, FORM: tl.constexpr
) -> tl.tensor:
    return _moved(pointer_to(operand[0], ACCESS.element), operand[1], tile, ACCESS, FORM)


@triton.jit
def is_loaded(tile: tl.tuple, ACCESS: tl.constexpr, FORM: tl.constexpr) -> tl.tensor:
    """The samples, and the rest of the last one's aligned vector, which lies in the same page."""
    VECTOR: tl.constexpr = 1 if ACCESS.classes_adjoin else ACCESS.vector
    return tl.arange(0, FORM.tiles.samples) < (tile[2] + VECTOR - 1) // VECTOR * VECTOR


@triton.jit
def load(operand: tl.tuple, tile: tl.tuple, ACCESS: tl.constexpr, FORM: tl.constexpr) -> tl.tensor:
    """An operand without a class axis. Past the tile's last sample, it may give anything."""
    if ACCESS.step == 0:
        where = pointer_to(operand[0], ACCESS.element) + _plane_offset(operand[1], tile, ACCESS)
        values = tl.broadcast_to(tl.load(where), [FORM.tiles.samples])
    else:
        values = tl.load(pointers(operand, tile, ACCESS, FORM), is_loaded(tile, ACCESS, FORM))
    return values
