"""The C kernel as an operator, which `torch.compile` calls without looking inside."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from cmcore._core.spec import INVALID_SIDES, spec_from_text
from cmcore._engine.backend import Task
from cmcore_backends.compiled_steps import fewest_values, totals_of
from cmcore_backends.torch_adapter.ops import TorchArrays

_spec_from_text = functools.lru_cache(maxsize=64)(spec_from_text)
# An export must not hold this operator. Older releases cannot tell, and so always say yes.
_is_exporting = getattr(torch.compiler, "is_exporting", lambda: True)

# Older releases cannot infer it from annotations such as these.
_SCHEMA = "(str options, SymInt known_axis, Tensor?[] operands) -> (Tensor, Tensor)"
Operands = Sequence[torch.Tensor | None]


def suits(task: Task, counts: torch.Tensor, operands: Sequence[Any]) -> bool:
    if not torch.compiler.is_dynamo_compiling() or _is_exporting() or not counts.is_cpu:
        return False
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # takes a second

    fewest = fewest_values(task) if "text" in task.spec.__dict__ else None
    # Asking about a size that is a symbol would have the step compiled again for other sizes.
    return fewest is not None and not statically_known_true(operands[0].numel() < fewest)


@torch.library.custom_op("cmcore::totals", mutates_args=(), device_types="cpu", schema=_SCHEMA)
def totals(options: str, known_axis: int, operands: Operands) -> tuple[torch.Tensor, torch.Tensor]:
    """A batch's counters and witness."""
    arrays = [None if x is None else TorchArrays().to_numpy(x) for x in operands]
    tally = totals_of(_spec_from_text(options), known_axis, arrays)
    return torch.from_numpy(tally.counts), torch.from_numpy(tally.witness)


@totals.register_fake
def _shapes(options: str, known_axis: int, operands: Any) -> Any:
    spec, like = _spec_from_text(options), operands[0]
    counts = like.new_empty(spec.counters, dtype=torch.float64 if spec.weighted else torch.int64)
    return counts, like.new_empty(len(INVALID_SIDES), dtype=torch.float64)


def _one_by_one(info: Any, dims: Any, options: str, known_axis: int, operands: Any) -> Any:
    def entry(place: int) -> list[Any]:
        pairs = zip(operands, dims[2], strict=True)
        return [x if dim is None else x.select(dim, place) for x, dim in pairs]

    found = [totals(options, known_axis, entry(place)) for place in range(info.batch_size)]
    return tuple(torch.stack(x) for x in zip(*found, strict=True)), (0, 0)


if hasattr(totals, "register_vmap"):
    totals.register_vmap(_one_by_one)
