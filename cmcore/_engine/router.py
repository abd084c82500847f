"""Sends each batch down its route, which is chosen once for each layout and then looked up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from cmcore._core.tally import State
from cmcore._core.tracing import python_is_traced
from cmcore._engine.backend import Counted, Job, Layout, kernel_choice
from cmcore._engine.class_scores import changes_every_batch, with_swept_scores
from cmcore._engine.registry import (
    EAGER_BACKENDS,
    backend_for,
    backend_of,
    eager_backend_for,
    is_on_host,
    place_of,
)
from cmcore._engine.routes import ByKernel, Route, choose, prepare
from cmcore._engine.shapes import MASK, PREDS, TARGETS, Batch, arrange, check_not_one_hot_by_dtype

_MAX_ROUTES = 256

# Of a batch and its notes. It does nothing if it gives False, and leaves the batch to the router.
Shortcut: TypeAlias = Callable[[Batch, Any], Any]


class Router:
    """Also remembers where batches have held their classes, for shapes that leave it open."""

    def __init__(self, consume: bool, must_quote: bool = False) -> None:
        self._consume, self._must_quote = consume, must_quote
        self._choice = ""  # CMCORE_KERNEL, as it is at the first eager batch
        self._saw_first = self._saw_last = False
        self.is_nested: bool | None = False  # as in `Tally`
        self._last: tuple[Route | None, list[Any]] = None, []

    def count(
        self, state: State, batch: Batch, may_move: bool = True, records: bool = False
    ) -> Counted | None:
        """The new state, or if it `records` the batch's record; None if the batch has no samples.

        On an error nothing is counted.
        """
        if state.spec.is_sweep:
            batch, lesson = with_swept_scores(state.spec, batch, self.known_axis)
            self.learn(lesson)
        return self.count_swept(state, batch, may_move, records)

    def count_swept(
        self, state: State, batch: Batch, may_move: bool = True, records: bool = False
    ) -> Counted | None:
        """As `count`, for a batch whose scores are already those that meet the thresholds."""
        layouts: list[Any] = [None, None, None, None, None]
        memory: list[Any] = [None, None, None, None, None]
        is_traced = python_is_traced()
        if is_traced:
            route = self._choose(state, batch, (), may_move, records)
        else:
            route = self._look_up(state, batch, layouts, memory, may_move, records)
        new = route.count(state, batch, memory, self.count_swept)
        if route.arrangement.lesson:
            self.learn(route.arrangement.lesson)
        if route.arrangement.is_nested:
            self.is_nested = True
        if not is_traced:
            self._last = route, layouts
        return new

    def shortcut(self, state: State, last: Batch) -> Shortcut:
        """For batches like the one that was just counted. It holds while `state` is kept."""
        route, layouts = self._last
        if not isinstance(route, ByKernel) or changes_every_batch(state.spec):
            return no_shortcut
        run = route.launch.shortcut(state)
        return no_shortcut if run is None else shortcut(last, layouts, run)

    def _look_up(
        self,
        state: State,
        batch: Batch,
        layouts: list[Any],
        memory: list[Any],
        may_move: bool,
        records: bool,
    ) -> Route:
        """Fills `layouts` and `memory` too."""
        for operand, x in enumerate(batch):
            if x is not None:
                glance = eager_backend_for(x).arrays.glance(x)
                if glance is None:
                    return self._choose(state, batch, (), may_move, records)
                layouts[operand], memory[operand] = glance
        place = EAGER_BACKENDS[state.framework].arrays.place(state.witness)
        if not self._choice:
            self._choice = kernel_choice()
        manner = self._choice, self._consume, self._must_quote, may_move, records
        key = (*layouts, place, manner, self._saw_first, self._saw_last)
        routes = state.spec.routes
        route: Route | None = routes.get(key)
        if route is None:
            if len(routes) >= _MAX_ROUTES:
                routes.clear()
            named = [layout and Layout(*layout) for layout in layouts]
            route = routes[key] = self._choose(state, batch, named, may_move, records)
        return route

    def _choose(
        self,
        state: State,
        batch: Batch,
        layouts: Sequence[Layout | None],
        may_move: bool,
        records: bool,
    ) -> Route:
        if batch.preds is None or batch.targets is None:
            raise TypeError("preds and targets must be arrays, not None")
        spec, operands = state.spec, prepare(batch)
        shapes = [None if x is None else tuple(x.shape) for x in operands]
        dtypes = tuple([None if x is None else backend_for(x).ops.dtype_name(x) for x in operands])
        arrangement = arrange(spec, shapes, str(dtypes[PREDS]), self.known_axis)
        if may_move and not (is_on_host(operands[PREDS]) and is_on_host(operands[TARGETS])):
            check_not_one_hot_by_dtype(spec, shapes, str(dtypes[PREDS]))
        places = [None if x is None else backend_for(x).arrays.place(x) for x in operands]
        manner = backend_of(state), place_of(state), self._consume, self._must_quote, records
        job = Job(spec, arrangement, layouts, dtypes, places, *manner)
        return choose(job, operands, may_move)

    def learn(self, class_axis: int | None) -> None:
        if class_axis == 1:
            self._saw_first = True
        elif class_axis == -1:
            self._saw_last = True

    def known_axis(self) -> int | None:
        if self._saw_first == self._saw_last:
            return None
        return 1 if self._saw_first else -1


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
