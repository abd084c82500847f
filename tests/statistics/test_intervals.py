import numpy as np
import pytest
import scipy.stats

from cmcore import ConfusionMatrix, MultilabelConfusionMatrix, ThresholdSweep, metrics


@pytest.mark.parametrize("method", ["wilson", "exact"])
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_proportions_agree_with_scipy(framework, method, level):
    def expected(successes, trials):
        return pytest.approx(scipy.stats.binomtest(successes, trials).proportion_ci(level, method))

    counts = [[10, 0, 2], [8, 15, 4], [0, 0, 0]]
    cm = ConfusionMatrix.from_matrix(counts, rows="pred", framework=framework.name)
    assert cm.interval("accuracy", level, method) == expected(25, 39)
    by_class = list(zip(*cm.interval(metrics.recall, level, method), strict=True))
    assert by_class == [expected(10, 18), expected(15, 15), expected(0, 6)]
    assert [end[2] for end in cm.interval("precision", level, method)] == [0, 1]


def test_default_methods(pets):
    assert pets.interval("accuracy") == pets.interval("accuracy", method="wilson")
    macro = pets.interval("f1", average="macro")
    assert macro == pets.interval("f1", method="bootstrap", average="macro")
    assert macro != pets.interval("f1", seed=1, average="macro")
    assert macro == pets.interval(lambda o: metrics.f1(o).mean())


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("accuracy", {"method": "wilson"}),
        ("accuracy", {"method": "exact"}),
        ("f1", {"average": "macro", "draws": 400}),
        ("kappa", {"weights": "quadratic", "draws": 400}),
    ],
)
def test_coverage(metric, options):
    shares = np.array([[30, 4, 2], [5, 25, 6], [1, 7, 20]]) / 100
    own = {key: x for key, x in options.items() if key not in ("method", "draws")}
    truth = getattr(ConfusionMatrix.from_matrix(shares, rows="pred"), metric)(**own)
    rng, covered = np.random.default_rng(0), 0
    for seed in range(600):
        counts = rng.multinomial(400, shares.ravel()).reshape(3, 3)
        cm = ConfusionMatrix.from_matrix(counts, rows="pred")
        low, high = cm.interval(metric, seed=seed, **options)
        covered += low <= truth <= high
    assert 0.925 <= covered / 600 <= 0.975


def test_bootstrap_of_a_trillion_samples(pets):
    cm = ConfusionMatrix.from_matrix(pets.to_numpy() * 10**11, rows="pred")
    low, high = cm.interval("accuracy", method="bootstrap")
    wilson_low, wilson_high = cm.interval("accuracy")
    assert high - low == pytest.approx(wilson_high - wilson_low, rel=0.1)


def test_other_kinds():
    tags = MultilabelConfusionMatrix(2)
    tags.update([[1, 0], [1, 1], [0, 1]] * 20, [[1, 1], [0, 1], [0, 1]] * 20)
    sweep = ThresholdSweep([0.2, 0.6])
    sweep.update([0.1, 0.4, 0.3, 0.9, 0.7] * 20, [0, 0, 1, 1, 0] * 20)
    for counts in (tags, sweep):
        low, high = counts.interval("f1")
        assert ((low < counts.f1()) & (counts.f1() < high)).all()
    with pytest.raises(ValueError, match="occur together"):
        tags.interval("f1", average="macro")

    grouped = ConfusionMatrix(2, groups=2)
    grouped.update([0, 1, 1], [0, 0, 1], group=[0, 1, 1])
    assert (
        grouped.interval("accuracy", by_group=True)[0][1]
        == grouped.group(1).interval("accuracy")[0]
    )


def test_refusals(pets):
    with pytest.raises(ValueError, match="weighted"):
        ConfusionMatrix(2, weighted=True).interval("accuracy")
    with pytest.raises(ValueError, match='method="bootstrap"'):
        pets.interval("recall", method="wilson", average="macro")
    with pytest.raises(ValueError, match="between 0 and 1"):
        pets.interval("accuracy", level=95)
    with pytest.raises(ValueError, match="no metric 'auc'"):
        pets.interval("auc")
    with pytest.raises(ValueError, match="classwise"):
        ConfusionMatrix(3, store="classwise").interval("mcc")
