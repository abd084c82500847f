"""NumPy counts that stand in for JAX's or TensorFlow's on the CPU, whose eager steps are slow."""

from __future__ import annotations

from cmcore._backend.kernel import kernel_choice
from cmcore._backend.registry import backend_named, backend_of, is_on_host
from cmcore._counting.records import Notes
from cmcore._counting.routes import Batch
from cmcore._counting.shortcut import no_shortcut
from cmcore._counting.stores.dense import DenseStore
from cmcore._model.arrays import HostArray
from cmcore._model.state import State
from cmcore._model.tally import Tally


class StagedStore(DenseStore):
    """While there is a stage, it has all the counts. So settling twice does no harm."""

    _stage: State | None = None
    _is_ahead = False  # of the state that it stands in for

    def start_empty(self) -> None:
        """For counts that are known to be empty, which saves fetching them."""
        if self._suits(()):
            self._stage = backend_named("numpy").counters.empty(self.spec, "cpu")

    def count(self, batch: Batch, notes: Notes | None) -> bool:
        if not self._suits(batch):
            self._leave()
            return super().count(batch, notes)
        if self._stage is None:
            tally = backend_of(self.held).readout.download(self.state())
            self._stage = backend_named("numpy").counters.upload(tally, "cpu")
        self.shortcut, self._is_ahead = no_shortcut, True
        return self.router.count(self._stage, batch) is not None  # in place, since it is NumPy's

    def expect_more(self, last: Batch) -> None:
        if self._stage is not None:
            is_tracing = backend_of(self.held).keeper.is_tracing
            shortcut = self.router.shortcut(self._stage, last)
            self.shortcut = lambda batch, notes: not is_tracing() and shortcut(batch, notes)

    def live_counts(self) -> HostArray | None:
        return None if backend_of(self.held).keeper.is_tracing() else super().live_counts()

    def view(self) -> Tally:
        if self._stage is None:
            return super().view()
        return backend_of(self._stage).readout.view(self._stage)

    def replace(self, tally: Tally | None) -> None:
        self._leave()
        super().replace(tally)
        if tally is None:
            self.start_empty()

    def state(self) -> State:
        backend, device = self.location()
        if self._is_ahead and self._stage is not None:
            self.shortcut, tally = (
                no_shortcut,
                backend_of(self._stage).readout.download(self._stage),
            )
            with backend.keeper.eagerly():
                self.held = backend.keeper.assign(self.held, backend.counters.upload(tally, device))
            self._is_ahead = False
        if backend.keeper.is_tracing():
            self.shortcut, self._stage, self.is_in_a_traced_step = no_shortcut, None, True
        return super().state()

    def _suits(self, batch: Batch) -> bool:
        if self.is_in_a_traced_step or backend_of(self.held).keeper.is_tracing():
            return False
        is_wanted = self._stage is not None or kernel_choice() != "portable"
        return is_wanted and all(map(is_on_host, (self.held.witness, *batch)))

    def _leave(self) -> None:
        if self._stage is not None or backend_of(self.held).keeper.is_tracing():
            self.state()
        self.shortcut, self._stage = no_shortcut, None
