"""Makes a state known to Flax's serialization, once the user has imported that."""

from __future__ import annotations

import functools
import sys
from typing import Any

import jax.numpy as jnp

from cmcore._model.combining import check_combinable, spec_for_loading
from cmcore._model.presets import spec_from_text
from cmcore._model.state import State

LEAVES = ("low", "high", "witness")


def tell_flax(kind: Any) -> None:
    register = getattr(sys.modules.get("flax.serialization"), "register_serialization_state", None)
    if register is not None:
        _register(register, kind)


@functools.cache
def _register(register: Any, kind: Any) -> None:
    register(kind, _to_dict, _from_dict)


def _to_dict(state: State) -> dict[str, Any]:
    leaves = dict(zip(LEAVES, (*state.words, state.witness), strict=True))
    return {"options": state.spec.text, **leaves}


def _from_dict(like: State, stored: dict[str, Any]) -> State:
    spec = spec_from_text(stored["options"])
    check_combinable(spec_for_loading(like.spec, spec), spec)
    low, high, witness = (jnp.asarray(stored[name]) for name in LEAVES)
    return type(like)(like.spec if spec == like.spec else spec, (low, high), witness)
