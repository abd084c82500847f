import flax.serialization
import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

from cmcore import ConfusionMatrix, InvalidLabelError, ThresholdSweep
from cmcore import functional as F

LARGE = [[2**40 + 1, 2], [3, 4]]


def through_flax(tree, like, folder):
    return flax.serialization.from_bytes(like, flax.serialization.to_bytes(tree))


def through_orbax(tree, like, folder):
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder / "step", tree)
        checkpointer.wait_until_finished()
        return checkpointer.restore(folder / "step", like)


@pytest.mark.parametrize("through", [through_flax, through_orbax])
def test_states_go_through_a_checkpoint(through, tmp_path):
    sweep = ThresholdSweep(5, weighted=True, framework="jax")
    sweep.update([0.3], [1], weights=[0.25])
    tree = {
        "large": ConfusionMatrix.from_matrix(LARGE, rows="pred", framework="jax").to_state(),
        "sweep": sweep.to_state(),
        "spoilt": jax.jit(F.update)(F.empty(2, framework="jax"), np.array([0]), np.array([7])),
    }
    restored = through(tree, jax.tree.map(jax.numpy.zeros_like, tree), tmp_path)
    state = jax.jit(F.update)(restored["large"], np.array([0]), np.array([0]))
    assert ConfusionMatrix.from_state(state).to_numpy().tolist() == [[2**40 + 2, 2], [3, 4]]
    assert ThresholdSweep.from_state(restored["sweep"]) == sweep
    with pytest.raises(InvalidLabelError, match="such as 7"):
        ConfusionMatrix.from_state(restored["spoilt"]).check()


def test_flax_refuses_counts_of_other_classes():
    saved, like = (F.empty(labels=names, framework="jax") for names in (["a", "b"], ["b", "a"]))
    with pytest.raises(ValueError, match="class"):
        through_flax(saved, like, None)
