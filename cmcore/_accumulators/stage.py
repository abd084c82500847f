"""NumPy counts that stand in for JAX's or TensorFlow's on the CPU, whose eager steps are slow."""

from __future__ import annotations

from cmcore._backend.kernel import kernel_choice
from cmcore._backend.registry import backend_for, backend_named, backend_of, place_of
from cmcore._counting.routes import Batch
from cmcore._model.state import State


class Stage:
    """While it has counts, they are all of them. So settling twice does no harm."""

    def __init__(self) -> None:
        self.counts: State | None = None
        self.is_ahead = False  # of the state that it stands in for
        self._is_closed = False

    def suits(self, held: State, batch: Batch = ()) -> bool:
        """Whether NumPy may count this batch. For a state whose keeper `stages`."""
        if self._is_closed or backend_of(held).keeper.is_tracing():
            return False
        places = [backend_for(x).arrays.place(x) for x in batch if x is not None]
        return (self.counts is not None or kernel_choice() != "portable") and all(
            place.residence == "host" and not place.spans_devices
            for place in [place_of(held), *places]
        )

    def start(self, held: State, is_empty: bool) -> State:
        backend, host = backend_of(held), backend_named("numpy").counters
        if is_empty:
            return host.empty(held.spec, "cpu")
        return host.upload(backend.readout.download(backend.keeper.value(held)), "cpu")

    def brought_up_to_date(self, held: State) -> State:
        backend = backend_of(held)
        assert self.counts is not None
        tally = backend_of(self.counts).readout.download(self.counts)
        with backend.keeper.eagerly():
            device = place_of(held).device
            return backend.keeper.assign(held, backend.counters.upload(tally, device))

    def close(self) -> None:
        """For good, since a traced step reads and writes the state without a word to Python."""
        self.counts, self._is_closed = None, True
