"""The shortest way for a batch that looks like the last one, as most in a loop do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from cmcore._backend.registry import eager_backend_for
from cmcore._counting.routes import Batch
from cmcore._inputs.shapes import MASK

# Of a batch and its notes. It does nothing if it gives False, and leaves the batch to the router.
Shortcut: TypeAlias = Callable[[Batch, Any], Any]


def no_shortcut(batch: Batch, notes: Any) -> bool:
    return False


def shortcut(last: Batch, layouts: Sequence[Any], run: Callable[[list[Any]], Any]) -> Shortcut:
    (pred_type, pred_glance, pred_layout), (target_type, target_glance, target_layout), *others = [
        (type(x), eager_backend_for(x).arrays.glance, layout)
        for x, layout in zip(last, layouts, strict=True)
    ]
    has_others = any(layouts[MASK:])

    def count(batch: Batch, notes: Any) -> Any:
        preds, targets, mask, weights, group = batch
        if type(preds) is not pred_type or type(targets) is not target_type:
            return False
        pred, target = pred_glance(preds), target_glance(targets)
        if not (pred and target and pred[0] == pred_layout and target[0] == target_layout):
            return False
        memory = [pred[1], target[1], None, None, None]
        if has_others or mask is not None or weights is not None or group is not None:
            for operand, (kind, glance, layout) in enumerate(others, MASK):
                if type(x := batch[operand]) is not kind:
                    return False
                if x is not None:
                    seen = glance(x)
                    if seen is None or seen[0] != layout:
                        return False
                    memory[operand] = seen[1]
        return run(memory)

    return count
