"""Counting as pure functions, for `jax.jit`, `torch.compile` and `tf.function`.

A state is a pytree (a composite value in TensorFlow) with fixed shapes and static options.

>>> state = update(empty(3), [0, 1, 1], [0, 1, 2])
>>> metrics.recall(outcomes(state))
array([1., 1., 0.])
>>> ConfusionMatrix.from_state(state).total
3
"""

from __future__ import annotations

from typing import Any, Unpack, cast

from cmcore._core.arguments import StateOptions
from cmcore._core.arrays import Device
from cmcore._core.classes import Labels
from cmcore._core.errors import FormatError
from cmcore._core.options import Framework
from cmcore._core.positive import check_thresholds_are_clear
from cmcore._core.spec import check_known, matrix_spec, spec_from_text
from cmcore._core.tally import NEAR_LIMIT, State, check_total
from cmcore._core.tracing import python_is_traced, runs_as_written
from cmcore._data.batches import plain_batch
from cmcore._engine.reads import cells_for_algebra, is_readable, rough_total
from cmcore._engine.registry import backend_named, backend_of, place_of
from cmcore._engine.router import Router
from cmcore._engine.shapes import Batch
from cmcore._engine.sums import convert, reconcile
from cmcore._kinds.matrix.kind import MATRIX
from cmcore.metrics._outcomes import Outcomes

__all__ = ["State", "all_reduce", "empty", "merge", "outcomes", "restore", "update"]


@runs_as_written
def empty(
    num_classes: int | None = None,
    labels: Labels | None = None,
    *,
    framework: Framework = "numpy",
    device: Device = None,
    **options: Unpack[StateOptions],
) -> State:
    """A state without counts. It takes the arguments of `ConfusionMatrix`."""
    check_known(MATRIX, dict(options), "empty")
    backend, spec = backend_named(framework), matrix_spec(num_classes, labels, **options)
    spec.check_fixed_size("a functional state")
    check_thresholds_are_clear(spec)
    return backend.counters.empty(spec, backend.arrays.find_device(device))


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
    batch = Batch(preds, targets, mask, weights, group)
    new = Router(consume=False).count(
        state, batch if python_is_traced() else plain_batch(state.spec, batch)
    )
    return state if new is None else cast(State, new)


@runs_as_written
def merge(state: State, other: State) -> State:
    """A new state with the counts of both, which may differ as those of `a + b` may."""
    _check_state(state)
    _check_state(other)
    if state.framework != other.framework:
        raise TypeError(f"cannot merge a {state.framework} state and a {other.framework} one")
    if tuple(state.witness.shape) != tuple(other.witness.shape):
        raise ValueError("states to merge must be stacked alike")
    spec, backend = reconcile(state, other), backend_of(state)
    state, other = (convert(x, spec, backend, place_of(x).device) for x in (state, other))
    return backend.counters.merge(state, other, consume=False)


@runs_as_written
def all_reduce(state: State, axis_name: Any = None) -> State:
    """The exact sum over the replicas of a step.

    In JAX, `axis_name` is an axis of `shard_map` or `pmap`. In PyTorch it is a process group, or
    None for all ranks. In TensorFlow the replicas are those of the current `strategy.run`.
    """
    _check_state(state)
    if (sum_over_replicas := backend_of(state).sum_over_replicas) is None:
        raise TypeError(f"a {state.framework} state has no replicas to sum; see cm.all_reduce()")
    return sum_over_replicas(state, axis_name)


@runs_as_written
def outcomes(state: State, *, by_group: bool = False) -> Outcomes:
    """What the functions of `cmcore.metrics` take.

    After invalid samples this raises. In traced code, and for a stack of states, it is NaN.
    """
    _check_state(state)
    if not state.spec.weighted and is_readable(state) and rough_total(state) > NEAR_LIMIT:
        check_total(backend_of(state).readout.view(state).cells.amounts)
    return state.spec.kind.outcomes(state.spec, cells_for_algebra(state), by_group)


def restore(framework: Framework, options: str, words: tuple[Any, ...], witness: Any) -> State:
    """What a pickled state calls to be rebuilt. Its arguments are opaque."""
    try:
        backend, spec = backend_named(framework), spec_from_text(options)
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(f"the pickled state is damaged ({error})") from None
    return backend.counters.wrap(spec, words, witness)


def _check_state(state: Any) -> None:
    if not hasattr(state, "witness"):
        raise TypeError(f"expected a state from cmcore.functional, not a {type(state).__name__}")


def _check_single(state: State) -> None:
    _check_state(state)
    if len(state.witness.shape) != 1:
        raise ValueError("this is a stack of states; update it under vmap, or take one of them")
