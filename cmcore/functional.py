"""Counting as pure functions, for `jax.jit`, `torch.compile` and `tf.function`.

A state is a pytree (a composite value in TensorFlow) with fixed shapes and static options.

>>> from cmcore import ConfusionMatrix, metrics
>>> state = update(empty(3), [0, 1, 1], [0, 1, 2])
>>> metrics.recall(outcomes(state))
array([1., 1., 0.])
>>> ConfusionMatrix.from_state(state).total
3
"""

from __future__ import annotations

from typing import Any

from cmcore._adapter import Framework, runs_as_written
from cmcore._arrays import Device
from cmcore._classes import Labels
from cmcore._counting import Router, prepare
from cmcore._outcomes import Outcomes, checked_cells, outcomes_of_cells
from cmcore._spec import check_addable, matrix_spec
from cmcore._state import State
from cmcore_backends import adapter_named, python_is_traced

__all__ = ["State", "all_reduce", "empty", "merge", "outcomes", "update"]


@runs_as_written
def empty(
    num_classes: int | None = None,
    labels: Labels | None = None,
    *,
    framework: Framework = "numpy",
    device: Device = None,
    **options: Any,
) -> State:
    """A state without counts. It takes the arguments of `ConfusionMatrix`."""
    adapter = adapter_named(framework)
    return adapter.empty(matrix_spec(num_classes, labels, **options), adapter.find_device(device))


@runs_as_written
def update(
    state: State,
    preds: Any,
    targets: Any,
    *,
    mask: Any = None,
    weights: Any = None,
    group: Any = None,
) -> State:
    """A new state with the batch added, under the rules of `ConfusionMatrix.update`.

    A state learns nothing from shapes: where two axes could hold the classes, it needs
    `class_axis`.
    """
    _check_single(state)
    router, operands = Router(consume=False), (preds, targets, mask, weights, group)
    new = None if python_is_traced() else router.count_with_kernel(state, operands)
    return router.count_portably(state, prepare(operands)) if new is None else new


@runs_as_written
def merge(state: State, other: State) -> State:
    """A new state with the counts of both."""
    _check_state(state)
    _check_state(other)
    mine, theirs = state.spec, other.spec
    check_addable(mine, theirs)
    if state.adapter is not other.adapter:
        raise TypeError(f"cannot merge a {state.adapter.name} state and a {other.adapter.name} one")
    if (mine.weighted, mine.on_invalid) != (theirs.weighted, theirs.on_invalid):
        raise ValueError("states to merge must agree in weighted and on_invalid")
    if tuple(state.witness.shape) != tuple(other.witness.shape):
        raise ValueError("states to merge must be stacked alike")
    return state.adapter.merge(state, other, consume=False)


@runs_as_written
def all_reduce(state: State, axis_name: Any = None) -> State:
    """The exact sum over the replicas of a step.

    In JAX, `axis_name` is an axis of `shard_map` or `pmap`. In PyTorch it is a process group, or
    None for all ranks. In TensorFlow the replicas are those of the current `strategy.run`.
    """
    _check_state(state)
    return state.adapter.all_reduce_in_step(state, axis_name)


@runs_as_written
def outcomes(state: State, *, by_group: bool = False) -> Outcomes:
    """What the functions of `cmcore.metrics` take.

    After invalid samples this raises. In traced code, and for a stack of states, it is NaN.
    """
    _check_state(state)
    return outcomes_of_cells(state.adapter, state.spec, checked_cells(state), by_group)


def _check_state(state: Any) -> None:
    if not hasattr(state, "witness"):
        raise TypeError(f"expected a state from cmcore.functional, not a {type(state).__name__}")


def _check_single(state: State) -> None:
    _check_state(state)
    if len(state.witness.shape) != 1:
        raise ValueError("this is a stack of states; update it under vmap, or take one of them")
