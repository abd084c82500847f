import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from cmcore import ConfusionMatrix, InvalidLabelError, metrics
from cmcore import functional as F
from tests import oracle
from tests.backends.set_ups import SET_UPS
from tests.frameworks import Backend
from tests.gpu.stand_in import play_accelerator

PREDS, TARGETS = map(jnp.asarray, oracle.labels((4, 32), 5))
EXPECTED = np.array(oracle.count(PREDS, TARGETS, 5)[0])


def cells(state):
    return ConfusionMatrix.from_state(state).to_numpy()


def test_scan():
    state, _ = jax.lax.scan(
        lambda state, batch: (F.update(state, *batch), None),
        F.empty(5, framework="jax"),
        (PREDS, TARGETS),
    )
    assert np.array_equal(cells(state), EXPECTED)


def test_vmap_gives_a_stack():
    stack = jax.vmap(F.update, (None, 0, 0))(F.empty(5, framework="jax"), PREDS, TARGETS)
    np.testing.assert_allclose(metrics.accuracy(F.outcomes(stack)), (PREDS == TARGETS).mean(1))
    with pytest.raises(ValueError, match="stack of states"):
        ConfusionMatrix.from_state(stack)
    last = jax.tree.map(lambda x: x[-1], stack)
    assert cells(last).tolist() == oracle.count(PREDS[-1], TARGETS[-1], 5)[0]


@pytest.mark.parametrize("weighted", [False, True])
def test_donation_updates_in_place(weighted):
    state = F.empty(1000, framework="jax", weighted=weighted)
    step = jax.jit(F.update, donate_argnums=0)
    memory = step.lower(state, PREDS, TARGETS).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 100_000, "the counters, 8 MB, are not copied"
    new = step(state, PREDS, TARGETS)
    assert state.words[0].is_deleted()
    assert np.array_equal(cells(new)[:5, :5], EXPECTED)


@pytest.mark.parametrize("framework", [None, "jax"])
def test_accumulator_under_jit_points_to_the_functions(framework):
    cm = ConfusionMatrix(5, framework=framework)
    with pytest.raises(TypeError, match=r"cmcore\.functional"):
        jax.jit(cm.update)(PREDS, TARGETS)
    cm.update(PREDS, TARGETS)
    assert np.array_equal(cm.to_numpy(), EXPECTED)


def test_update_inside_a_training_step():
    def loss(scores):
        state = F.empty(5, framework="jax", weighted=True)
        return scores.sum(), F.update(state, scores, TARGETS, weights=scores.sum(-1))

    gradient, state = jax.grad(loss, has_aux=True)(jnp.eye(5)[PREDS])
    assert (gradient == 1).all()
    assert np.array_equal(cells(state), EXPECTED)


def test_matrix_that_int32_cannot_hold():
    cm = ConfusionMatrix.from_matrix([[2**31, 1], [0, 2**31 - 1]], rows="pred", framework="jax")
    with pytest.raises(OverflowError, match="to_numpy"):
        cm.matrix  # noqa: B018
    assert cm.fp.tolist() == [1, 0]
    assert not jax.config.jax_enable_x64


def test_x64():
    with jax.enable_x64():
        cm = ConfusionMatrix.from_matrix([[2**40, 1], [0, 3]], rows="pred", framework="jax")
        state = jax.jit(F.update)(cm.to_state(), jnp.array([0, 1]), jnp.array([0, 2**32 + 1]))
        cm = ConfusionMatrix.from_state(state).copy(on_invalid="skip")
        assert (cm.matrix.tolist(), cm.invalid) == ([[2**40 + 1, 1], [0, 3]], 1)
        assert cm.mcc().dtype == jnp.float64


def test_strict_promotion_settings():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        state = jax.jit(F.update)(F.empty(5, framework="jax"), PREDS.astype("uint8"), TARGETS)
    assert np.array_equal(cells(state), EXPECTED)


def test_long_weighted_stream_under_jit():
    zeros, weights = jnp.zeros(10**6, int), jnp.full(10**6, 0.1)
    state = jax.jit(F.update)(
        F.empty(2, framework="jax", weighted=True), zeros, zeros, weights=weights
    )

    def step(_, state):
        return F.update(state, zeros[:1], zeros[:1], weights=weights[:1])

    total = ConfusionMatrix.from_state(jax.lax.fori_loop(0, 10**5, step, state)).total
    assert total == pytest.approx(1_100_000 * float(np.float32(0.1)), rel=1e-6)


@pytest.fixture(params=[AxisType.Explicit, AxisType.Auto], ids=str)
def mesh(request):
    return jax.make_mesh((4,), ("batch",), axis_types=(request.param,))


def shard(mesh, *arrays):
    return [jax.device_put(x, NamedSharding(mesh, P("batch"))) for x in arrays]


@pytest.mark.parametrize("options", [{}, {"weighted": True}, {"store": "classwise"}])
def test_sharded_batches_are_not_gathered(mesh, options):
    scores, targets = shard(mesh, jnp.eye(50)[PREDS], TARGETS)
    state = F.empty(50, framework="jax", **options)
    step = jax.jit(F.update).lower(state, scores, targets).compile()
    assert "all-gather" not in step.as_text()
    cm = ConfusionMatrix.from_state(step(state, scores, targets))
    assert np.array_equal(cm.tp[:5], EXPECTED.diagonal())


def test_sharded_batches_in_an_accumulator(mesh):
    cm = ConfusionMatrix(5, ignore_index=9)
    cm.update(*shard(mesh, PREDS, TARGETS))
    cm.update(*shard(mesh, PREDS), np.asarray(TARGETS))
    cm.update(PREDS, TARGETS)
    with pytest.raises(InvalidLabelError):
        cm.update(*shard(mesh, PREDS, TARGETS + 1))
    assert np.array_equal(cm.matrix, 3 * EXPECTED)
    assert len(cm.f1(average="macro").sharding.device_set) == 4

    begun = ConfusionMatrix(5)
    begun.update(PREDS, TARGETS)
    with jax.set_mesh(mesh):
        begun.update(*shard(mesh, PREDS, TARGETS))
        assert np.array_equal(begun.to_numpy(), 2 * EXPECTED)


@pytest.mark.parametrize("start", [2**31 - 1, 2**32 - 1, 2**60 + 12345])
@pytest.mark.parametrize("mapping", ["shard_map", "pmap"])
def test_all_reduce_is_exact(mesh, mapping, start):
    counts = np.zeros((5, 5), np.int64)
    counts[0, :2] = start, 2**16 - 1
    begun = ConfusionMatrix.from_matrix(counts, rows="pred", framework="jax").to_state()

    def step(state, preds, targets):
        return F.all_reduce(F.update(state, preds, targets), "batch")

    if mapping == "pmap":
        stack = jax.pmap(step, "batch", in_axes=(None, 0, 0))(begun, PREDS, TARGETS)
        state = jax.tree.map(lambda x: x[0], stack)
    else:
        specs = {"in_specs": (P(), P("batch"), P("batch")), "out_specs": P()}
        state = jax.jit(jax.shard_map(step, mesh=mesh, **specs))(
            begun, *shard(mesh, PREDS, TARGETS)
        )
    assert np.array_equal(cells(state), 4 * counts + EXPECTED)


def test_all_reduce_of_weights_and_invalid_samples():
    def step(preds, targets, weights):
        state = F.empty(5, framework="jax", weighted=True)
        return F.all_reduce(F.update(state, preds, targets, weights=weights), "batch")

    weights = jnp.linspace(0.1, 1000, 128).reshape(4, 32)
    stack = jax.pmap(step, "batch")(PREDS, TARGETS.at[3, 0].set(77), weights)
    cm = ConfusionMatrix.from_state(jax.tree.map(lambda x: x[0], stack))
    with pytest.raises(InvalidLabelError, match="such as 77"):
        cm.check()
    expected = oracle.count(PREDS, TARGETS.at[3, 0].set(77), 5, weights=weights)[0]
    np.testing.assert_allclose(cm.copy(on_invalid="skip").to_numpy(), expected, rtol=1e-6)


@pytest.mark.parametrize("as_accelerator", [False, True])
@pytest.mark.parametrize("name", SET_UPS)
def test_updates_pass_the_transfer_guard(name, as_accelerator, monkeypatch):
    make, preds, targets, others = SET_UPS[name]
    expected = Backend("numpy").update(make(), preds, targets, **others)
    if as_accelerator:
        play_accelerator("jax", monkeypatch)
    batch = [jnp.asarray(x) for x in (preds, targets)]
    named, cm = {key: jnp.asarray(x) for key, x in others.items()}, make()
    with jax.transfer_guard("disallow"):
        cm.update(*batch, **named)
        cm.update(preds, targets, **others)
        state = jax.jit(F.update)(cm.to_state(), *batch, **named)
    assert type(cm).from_state(state) == sum([expected] * 3)
