"""Compiled steps on the CPU call the C kernel, and keep their contract when they do."""

from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from cmcore import ConfusionMatrix, InvalidLabelError
from cmcore import functional as F
from cmcore_backends import compiled_steps
from tests import oracle
from tests.backends.set_ups import SET_UPS
from tests.backends.test_compiled import Compiler
from tests.frameworks import Backend

PREDS, TARGETS = oracle.labels(240, 4)
ONCE = np.array(oracle.count(PREDS, TARGETS, 4)[0])


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """Every batch is large enough for the kernel."""
    monkeypatch.setattr(compiled_steps, "_FEWEST_VALUES", 1)
    monkeypatch.setattr(compiled_steps, "_MOST_COUNTERS_FOR_EACH", 0)
    with mock.patch.object(compiled_steps, "empty_tally", wraps=compiled_steps.empty_tally) as spy:
        yield spy


def matrix(state):
    return ConfusionMatrix.from_state(state).to_numpy()


@pytest.mark.parametrize("framework", ["jax", "torch"])
@pytest.mark.parametrize("name", SET_UPS)
def test_every_kind_of_batch(framework, name, calls):
    (make, preds, targets, others), compiler = SET_UPS[name], Compiler(framework)
    expected = Backend("numpy").update(make(), preds, targets, **others)
    step = compiler.compile(lambda state, p, t, others: F.update(state, p, t, **others))
    for _ in range(2):
        native = {key: compiler(x) for key, x in others.items()}
        state = step(make().to(framework).to_state(), compiler(preds), compiler(targets), native)
        counted = type(expected).from_state(state)
        assert (counted, counted.ignored) == (expected, expected.ignored)
    assert compiler.traces == 1
    assert calls.call_count >= 2


@pytest.mark.parametrize("framework", ["jax", "torch"])
def test_invalid_samples_are_counted_aside_and_quoted(framework):
    compiler = Compiler(framework)
    step = compiler.compile(lambda state, p, t: F.update(state, p, t))
    cm = ConfusionMatrix.from_state(
        step(F.empty(3, framework=framework), compiler([0, 1, 2]), compiler([0, 77, 1]))
    )
    with pytest.raises(InvalidLabelError, match="1 invalid target, such as 77"):
        cm.check()
    assert cm.copy(on_invalid="skip").total == 2


def test_jax_scan_donation_and_gradients(calls):
    def epoch(state, preds, targets):
        return jax.lax.scan(lambda s, x: (F.update(s, *x), None), state, (preds, targets))[0]

    batches = jnp.reshape(PREDS, (4, 60)), jnp.reshape(TARGETS, (4, 60))
    state = jax.jit(epoch, donate_argnums=0)(F.empty(4, framework="jax"), *batches)
    assert (matrix(state).tolist(), calls.call_count) == (ONCE.tolist(), 4)

    def loss(scores):
        return scores.sum(), F.update(F.empty(4, framework="jax"), scores, jnp.asarray(TARGETS))

    scores = jnp.eye(4, dtype=jnp.bfloat16)[PREDS]
    for step in (jax.grad(loss, has_aux=True), jax.jit(jax.grad(loss, has_aux=True))):
        assert np.array_equal(matrix(step(scores)[1]), ONCE)


def test_jax_maps_shards_and_exports_without_the_kernel(calls):
    state, batch = F.empty(4, framework="jax"), (jnp.asarray(PREDS), jnp.asarray(TARGETS))
    mapped = jax.jit(jax.vmap(F.update, (None, 0, None)))(
        state, jnp.stack([batch[0]] * 2), batch[1]
    )
    assert np.array_equal(matrix(jax.tree.map(lambda x: x[1], mapped)), ONCE)
    spread = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("x",)), jax.P("x"))
    sharded = jax.jit(F.update, in_shardings=(None, spread, spread))(state, PREDS, TARGETS)
    assert np.array_equal(matrix(sharded), ONCE)
    exported = jax.export.export(jax.jit(F.update))(state, *batch)
    assert np.array_equal(matrix(exported.call(state, *batch)), ONCE)
    assert not calls.called


def test_torch_maps_and_follows_symbolic_sizes_but_exports_no_operator(calls):
    def counts(preds, targets):
        return F.update(state, preds, targets).words[0][:16]

    state, batch = F.empty(4, framework="torch"), (torch.tensor(PREDS), torch.tensor(TARGETS))
    mapped = Compiler("torch").compile(torch.vmap(counts))(*(x.reshape(2, -1) for x in batch))
    assert mapped.sum(0).tolist() == ONCE.ravel().tolist()
    dynamic = torch.compile(counts, backend="eager", dynamic=True, fullgraph=True)
    parts = [dynamic(*(x[part].clone() for x in batch)) for part in (slice(99), slice(99, None))]
    assert (sum(parts).tolist(), calls.call_count) == (ONCE.ravel().tolist(), 4)

    class Step(torch.nn.Module):
        def forward(self, preds, targets):
            return counts(preds, targets)

    for strict in (False, True):
        program = torch.export.export(Step(), batch, strict=strict)
        assert "cmcore" not in {getattr(x.target, "namespace", "") for x in program.graph.nodes}
        assert program.module()(*batch).tolist() == ONCE.ravel().tolist()
