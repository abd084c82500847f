"""MirroredStrategy on two logical devices, which only a fresh process can set up."""

import numpy as np
import pytest
import tensorflow as tf

from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore import functional as F
from tests import oracle


def main():
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    preds, targets = oracle.labels(97, 3)  # the last batch leaves one replica without samples
    expected = np.array(oracle.count(preds, targets, 3)[0])
    dataset = tf.data.Dataset.from_tensor_slices((preds, targets)).batch(32)
    batches = strategy.experimental_distribute_dataset(dataset)

    with strategy.scope():
        in_scope = ConfusionMatrix(3, framework="tensorflow")
        placed_later = ConfusionMatrix(3)
    for cm in (in_scope, placed_later):

        def step(batch, cm=cm):
            strategy.run(cm.update, batch)

        for run in (tf.function(step), step):
            cm.reset()
            for batch in batches:
                run(batch)
            assert np.array_equal(cm.to_numpy(), expected)
            cm.load_state_dict(cm.state_dict())
            for batch in batches:
                run(batch)
            assert np.array_equal(cm.matrix, 2 * expected)

    @tf.function
    def reduced(batch):
        return strategy.run(
            lambda p, t: F.all_reduce(F.update(F.empty(3, framework="tensorflow"), p, t)), batch
        )

    state = strategy.experimental_local_results(reduced(next(iter(batches))))[0]
    assert ConfusionMatrix.from_state(state).total == 32

    bad = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant([7 * context.replica_id_in_sync_group])
    )
    tf.function(lambda: strategy.run(lambda x: in_scope.update(x * 0, x), (bad,)))()
    with pytest.raises(InvalidLabelError, match="1 invalid target, such as 7"):
        in_scope.check()
    print("done")


if __name__ == "__main__":
    main()
