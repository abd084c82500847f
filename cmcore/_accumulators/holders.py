"""Makes the kind of holder that a spec needs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cmcore._accumulators.holder import Holder
from cmcore._accumulators.ledger import Ledger
from cmcore._backend.registry import imported_frameworks
from cmcore._io.stored import from_bytes, to_bytes
from cmcore._model.arrays import Device
from cmcore._model.errors import FormatError
from cmcore._model.options import Framework
from cmcore._model.spec import Spec
from cmcore._model.state import Tally


def _kind_for(spec: Spec) -> type[Holder]:
    return Ledger if spec.is_sparse or spec.keeps_samples else Holder


def empty_holder(spec: Spec, framework: Framework | None, device: Device) -> Holder:
    return _kind_for(spec)(spec, framework, device)


def holder_of(tally: Tally, framework: Framework | None, device: Device) -> Holder:
    """Without a framework, the counts wait in NumPy for the next batch to place them."""
    return _kind_for(tally.spec).of_tally(
        tally, framework or "numpy", device, framework is not None
    )


def beside(holder: Holder, tally: Tally) -> Holder:
    """A holder of other counts, where these are."""
    backend, device = holder.location()
    return _kind_for(tally.spec).of_tally(tally, backend.name, device, holder.is_placed)


def pickled(holder: Holder) -> dict[str, Any]:
    with holder.reading(checked=False) as tally:
        framework, axis = holder.location()[0].name, holder.router.known_axis()
        return {"file": to_bytes(tally), "framework": framework, "known_axis": axis}


def unpickled(fields: Mapping[str, Any]) -> Holder:
    if not isinstance(fields.get("file"), bytes) or not fields.keys() >= {
        "framework",
        "known_axis",
    }:
        raise FormatError("the pickled counts are damaged")
    # The device may not exist here, so the counts wait on the CPU for the next batch.
    tally, is_at_hand = from_bytes(fields["file"]), fields["framework"] in imported_frameworks()
    framework: Framework = fields["framework"] if is_at_hand else "numpy"
    new = _kind_for(tally.spec).of_tally(tally, framework, "cpu", is_placed=False)
    new.router.learn(fields["known_axis"])
    return new
