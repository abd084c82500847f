"""Variables and steps under a distribution strategy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

import tensorflow as tf

from cmcore._model.arrays import Array


def parts(variable: Array) -> Sequence[Array]:
    """The plain variables behind one that a strategy has replicated."""
    if isinstance(variable, tf.distribute.DistributedValues):
        return cast(Sequence[Array], variable.values)
    return [variable]


def local_part(x: Array) -> Array:
    """The part of a replicated variable that this replica adds to; the first outside a step."""
    if not isinstance(x, tf.distribute.DistributedValues):
        return x
    context = tf.distribute.get_replica_context()
    replica = 0 if context is None else int(tf.get_static_value(context.replica_id_in_sync_group))
    return x.values[replica % len(x.values)]
