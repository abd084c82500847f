from typing import Any

def count(
    plan: bytes,
    lookup: bytes,
    cuts: bytes,
    sources: list[Any],
    threads: int,
    vectors: bool,
    table: Any,
    strict: bool,
    /,
) -> int: ...
def locate(
    plan: bytes,
    lookup: bytes,
    cuts: bytes,
    sources: list[Any],
    threads: int,
    vectors: bool,
    indices: Any,
    amounts: Any,
    /,
) -> int: ...
def record(
    plan: bytes,
    lookup: bytes,
    cuts: bytes,
    sources: list[Any],
    threads: int,
    vectors: bool,
    codes: Any,
    amounts: Any,
    scores: Any,
    /,
) -> int: ...
def encode(source: Any, codes: Any, /) -> list[bytes | None] | None: ...
def look_up(codes: Any, table: Any, out: Any, /) -> None: ...
def has_avx2() -> bool: ...
