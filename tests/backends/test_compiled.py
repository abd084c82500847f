"""What holds under every framework's compiler."""

import math

import numpy as np
import pytest

from cmcore import (
    ConfusionMatrix,
    InvalidLabelError,
    metrics,
)
from cmcore import functional as F
from tests import oracle
from tests.backends.set_ups import PREDS, SET_UPS, TARGETS
from tests.definitions import OF_COUNTS
from tests.frameworks import Backend


class Compiler(Backend):
    """Compiles steps, and counts how often they are traced."""

    def __init__(self, kind):
        super().__init__(kind.partition("-")[0])
        self.kind, self.traces = kind, 0

    def compile(self, step):
        if self.name == "torch":
            self.module.compiler.reset()

            def counting(graph, inputs):
                self.traces += 1
                return self.module._dynamo.lookup_backend("aot_eager")(graph, inputs)

            return self.module.compile(step, fullgraph=True, backend=counting)

        def counted(*arguments):
            self.traces += 1
            return step(*arguments)

        if self.name == "jax":
            return self.module.jit(counted)
        return self.module.function(counted, jit_compile=self.kind.endswith("xla"))


@pytest.fixture(params=["jax", "torch", "tensorflow", "tensorflow-xla"])
def compiler(request):
    return Compiler(request.param)


@pytest.fixture(params=["torch", "tensorflow", "tensorflow-xla"])
def stateful(request):
    return Compiler(request.param)


@pytest.mark.parametrize("name", SET_UPS)
def test_functional_update_traces_once(compiler, name):
    make, preds, targets, others = SET_UPS[name]
    expected = Backend("numpy").update(make(), preds, targets, **others)
    step = compiler.compile(lambda state, p, t, others: F.update(state, p, t, **others))
    state = make().to(compiler.name).to_state()
    for _ in range(3):
        native = {key: compiler(x) for key, x in others.items()}
        state = step(state, compiler(preds), compiler(targets), native)
    counted = type(expected).from_state(state)
    assert counted == sum([expected] * 3)
    assert counted.ignored == 3 * expected.ignored
    assert compiler.traces == 1


def test_empty_merge_and_every_metric_trace(compiler):
    def measure(outcomes):
        parameters = {
            "fbeta": [2],
            "expected_cost": [[[abs(i - j) for i in range(4)] for j in range(4)]],
        }
        values = [getattr(metrics, n)(outcomes, *parameters.get(n, [])) for n in OF_COUNTS]
        values.append(metrics.kappa(outcomes, "linear"))
        return [*values, metrics.recall(outcomes, average="macro", exclude=[2])]

    def step(state, preds, targets):
        return measure(F.outcomes(F.merge(state, F.update(state, preds, targets))))

    state = F.empty(4, framework=compiler.name)
    values = compiler.compile(step)(state, compiler(PREDS), compiler(TARGETS))
    expected = measure(F.outcomes(F.update(F.empty(4), PREDS, TARGETS)))
    for value, reference in zip(values, expected, strict=True):
        compiler.close(value, reference)


def test_state_can_be_made_inside_a_step(compiler):
    def step(preds, targets):
        return F.update(F.empty(4, framework=compiler.name, ignore_index=255), preds, targets)

    state = compiler.compile(step)(compiler(PREDS), compiler(TARGETS))
    assert (
        ConfusionMatrix.from_state(state).to_numpy().tolist() == oracle.count(PREDS, TARGETS, 4)[0]
    )


@pytest.mark.parametrize(
    ("preds", "targets", "message"),
    [
        ([0, 1, 2], [0, 255, 1], "1 invalid target, such as 255.*ignore_index=255"),
        ([0, -1, 2], [0, 1, 1], "1 invalid prediction, such as -1"),
        (
            [[1.0, 0, 0], [0, math.nan, 1], [0, 0, 1]],
            [0, 1, 1],
            "1 invalid prediction, such as nan",
        ),
    ],
)
def test_invalid_samples_are_reported_at_the_next_read(compiler, preds, targets, message):
    def step(state, preds, targets):
        state = F.update(state, preds, targets)
        return state, metrics.f1(F.outcomes(state), average="macro")

    empty = F.empty(3, framework=compiler.name)
    state, f1 = compiler.compile(step)(empty, compiler(preds), compiler(targets))
    assert math.isnan(f1)
    cm = ConfusionMatrix.from_state(state)
    for read in (
        cm.check,
        cm.accuracy,
        cm.to_numpy,
        cm.summary,
        lambda: cm.matrix,
        lambda: cm.total,
    ):
        with pytest.raises(InvalidLabelError, match=message):
            read()
    assert cm.invalid == 1
    assert "1 invalid" in repr(cm)
    assert cm.copy(on_invalid="skip").to_numpy().tolist() == [[1, 0, 0], [0, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("start", [2**24, 2**31 - 1, 2**32 - 1, 2**62])
@pytest.mark.parametrize("size", [5, 50])
def test_compiled_counters_carry(compiler, start, size):
    cm = ConfusionMatrix.from_matrix([[0, start], [0, 0]], rows="pred", framework=compiler.name)
    step = compiler.compile(lambda state, preds, targets: F.update(state, preds, targets))
    state = step(cm.to_state(), compiler([0] * size), compiler([1] * size))
    assert ConfusionMatrix.from_state(state).to_numpy().tolist() == [[0, start + size], [0, 0]]


@pytest.mark.parametrize("name", ["labels", "scores", "many classes", "multilabel", "sweep"])
def test_accumulator_updates_in_a_compiled_step(stateful, name):
    make, preds, targets, _ = SET_UPS[name]
    expected, cm = Backend("numpy").update(make(), preds, targets), make().to(stateful.name)
    step = stateful.compile(lambda preds, targets: cm.update(preds, targets))
    step(stateful(preds), stateful(targets))
    assert cm == expected
    cm.reset()
    for _ in range(3):
        step(stateful(preds), stateful(targets))
        stateful.update(cm, preds, targets)
    assert cm == sum([expected] * 6)
    assert stateful.traces == 1


def test_first_batch_may_come_in_a_compiled_step(stateful):
    cm = ConfusionMatrix(4)
    step = stateful.compile(lambda preds, targets: cm.update(preds, targets))
    for _ in range(3):
        step(stateful(PREDS), stateful(TARGETS))
    assert cm.total == 180
    step(stateful(PREDS), stateful(TARGETS + 1))
    with pytest.raises(InvalidLabelError, match="such as 4"):
        cm.check()


def test_logits_at_a_threshold_for_probabilities_are_invalid(compiler):
    empty = F.empty(2, threshold=0.5, framework=compiler.name)
    step = compiler.compile(lambda state, scores, targets: F.update(state, scores, targets))
    state = step(empty, compiler([0.2, -1.5, 3.0]), compiler([0, 0, 1]))
    with pytest.raises(InvalidLabelError, match=r'2 invalid predictions.*score_type="logit"'):
        ConfusionMatrix.from_state(state).accuracy()


def test_one_hot_volumes_must_be_declared(compiler):
    labels = np.array([[0] * 4 + [1] * 4, [0, 0, 1, 1] * 2]).reshape(2, 1, 2, 2, 2)
    preds, targets = (compiler(np.moveaxis(np.eye(3, dtype="f4")[x], -1, 1)) for x in labels)
    step = compiler.compile(lambda state, preds, targets: F.update(state, preds, targets))
    # torch.compile wraps the error in its own, and its older releases drop the text.
    drops_text = compiler.name == "torch" and pytest.importorskip("torch").__version__ < "2.9"
    with pytest.raises(Exception, match="Observed exception" if drops_text else "one_hot=True"):
        step(F.empty(3, framework=compiler.name), preds, targets)
    state = step(F.empty(3, framework=compiler.name, one_hot=True), preds, targets)
    assert float(ConfusionMatrix.from_state(state).dice(average="macro")) == 0.5
