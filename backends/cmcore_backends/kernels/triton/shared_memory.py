"""Shared memory, which Triton's language does not offer, as inline PTX.

Each instruction runs once for every thread that holds an element. So what adds must get a tensor
that Triton has not repeated among threads, as it does the result of a reduction.

The interpreter has no PTX. It runs one program at a time, so a NumPy array stands in there.
"""

import numpy as np
import triton
import triton.language as tl

MOST_BYTES = 48 * 1024  # without asking the driver for more
EMPTY = tl.constexpr(-1)  # the tag of a slot that no bin has claimed

IS_INTERPRETED = tl.constexpr(bool(triton.knobs.runtime.interpret))
_STAND_IN = np.zeros(MOST_BYTES // 8 if IS_INTERPRETED else 0, np.int64)
_STAND_IN_ADDRESS = tl.constexpr(_STAND_IN.ctypes.data if IS_INTERPRETED else 0)


@triton.constexpr_function
def _declaration(size: int) -> str:
    return f"{{ .shared .align 16 .b8 own[{size}]; mov.u32 $0, own; }}"


@triton.constexpr_function
def _where_wanted(instruction: str) -> str:
    return f"{{ .reg .pred p; setp.ne.u32 p, $1, 0; @p {instruction}; }}"


@triton.jit
def reserve(SIZE: tl.constexpr) -> tl.tensor:
    """The address of so many bytes."""
    if IS_INTERPRETED:
        address = tl.full([], _STAND_IN_ADDRESS, tl.int64)
    else:
        address = tl.inline_asm_elementwise(_declaration(SIZE), "=r", [], tl.int32, False, 1)
    return address


@triton.jit
def own_lane() -> tl.tensor:
    """A thread's place in its warp."""
    if IS_INTERPRETED:
        lane = tl.program_id(0)
    else:
        lane = tl.inline_asm_elementwise("mov.u32 $0, %laneid;", "=r", [], tl.int32, True, 1)
    return lane


@triton.jit
def store(address: tl.tensor, value: tl.tensor) -> None:
    """`value` is an int32 or a float64."""
    if IS_INTERPRETED:
        tl.store(address.to(tl.pointer_type(value.dtype)), value)
    elif value.dtype == tl.float64:
        tl.inline_asm_elementwise(
            "st.shared.f64 [$1], $2;", "=r,r,d", [address, value], tl.int32, False, 1
        )
    else:
        tl.inline_asm_elementwise(
            "st.shared.b32 [$1], $2;", "=r,r,r", [address, value], tl.int32, False, 1
        )


@triton.jit
def load(address: tl.tensor, TYPE: tl.constexpr) -> tl.tensor:
    if IS_INTERPRETED:
        value = tl.load(address.to(tl.pointer_type(TYPE)))
    elif tl.float64 == TYPE:
        value = tl.inline_asm_elementwise(
            "ld.shared.f64 $0, [$1];", "=d,r", [address], tl.float64, False, 1
        )
    else:
        value = tl.inline_asm_elementwise(
            "ld.shared.b32 $0, [$1];", "=r,r", [address], tl.int32, False, 1
        )
    return value


@triton.jit
def increment(address: tl.tensor) -> None:
    """Threads that meet at one address cost no more than one."""
    if IS_INTERPRETED:
        tl.atomic_add(address.to(tl.pointer_type(tl.int32)), 1)
    else:
        tl.inline_asm_elementwise(
            "red.shared.add.u32 [$1], 1;", "=r,r", [address], tl.int32, False, 1
        )


@triton.jit
def add(address: tl.tensor, weight: tl.tensor, is_wanted: tl.tensor) -> None:
    """Adds a float64 weight, or for None adds 1 to an int32."""
    wanted = is_wanted.to(tl.int32)
    if IS_INTERPRETED:
        if weight is None:
            tl.atomic_add(address.to(tl.pointer_type(tl.int32)), 1, is_wanted)
        else:
            tl.atomic_add(address.to(tl.pointer_type(tl.float64)), weight, is_wanted)
    elif weight is None:
        tl.inline_asm_elementwise(
            _where_wanted("red.shared.add.u32 [$2], 1"),
            "=r,r,r",
            [wanted, address],
            tl.int32,
            False,
            1,
        )
    else:
        tl.inline_asm_elementwise(
            _where_wanted("red.shared.add.f64 [$2], $3"),
            "=r,r,r,d",
            [wanted, address, weight],
            tl.int32,
            False,
            1,
        )


@triton.jit
def add_globally(pointer: tl.tensor, weight: tl.tensor, is_wanted: tl.tensor) -> None:
    """`tl.atomic_add` would first move the elements to other threads."""
    wanted = is_wanted.to(tl.int32)
    if IS_INTERPRETED:
        tl.atomic_add(pointer, 1 if weight is None else weight, is_wanted)
    elif weight is None:
        tl.inline_asm_elementwise(
            _where_wanted("red.global.add.u64 [$2], 1"),
            "=r,r,l",
            [wanted, pointer],
            tl.int32,
            False,
            1,
        )
    else:
        tl.inline_asm_elementwise(
            _where_wanted("red.global.add.f64 [$2], $3"),
            "=r,r,l,d",
            [wanted, pointer, weight],
            tl.int32,
            False,
            1,
        )


@triton.jit
def claim(address: tl.tensor, tag: tl.tensor) -> tl.tensor:
    """Writes `tag` where the slot is empty, and says whether the slot now has that tag."""
    if IS_INTERPRETED:
        pointer = address.to(tl.pointer_type(tl.int32))
        tl.store(pointer, tag, tl.load(pointer) == EMPTY)
        found = tl.load(pointer)
    else:
        ptx: tl.constexpr = (
            "{ .reg .pred p; .reg .b32 t; ld.volatile.shared.b32 t, [$1]; setp.eq.s32 p, t, -1; "
            "@p atom.shared.cas.b32 t, [$1], -1, $2; setp.eq.s32 p, t, -1; "
            "selp.b32 $0, $2, t, p; }"
        )
        found = tl.inline_asm_elementwise(ptx, "=r,r,r", [address, tag], tl.int32, False, 1)
    return found == tag
