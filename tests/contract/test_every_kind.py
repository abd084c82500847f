"""Every operation on every kind of count, against a plain loop."""

import inspect
import itertools
import pickle

import numpy as np
import pytest

import cmcore
from cmcore._core import limits
from tests.frameworks import Backend
from tests.kinds import CUTS, KINDS, NAMES, SIZE

pytestmark = pytest.mark.filterwarnings("ignore:.*(may be|may miss).*:UserWarning")

STORES = {"dense": {}, "sparse": {"store": "sparse"}, "kept": {"keep_samples": True}}
SITES = ["east", "north", "south", "west", "zenith"]
SITE = [SITES[4 - i * 5 // SIZE if i % 2 else 4] for i in range(SIZE)]  # new ones keep coming
IDS = [f"s{i}" for i in range(SIZE)]
HOST = Backend("numpy")


@pytest.fixture(params=KINDS)
def kind(request):
    return KINDS[request.param]


@pytest.fixture(params=STORES)
def store(request, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_DENSE", 0)  # or such small tables would all be dense
    monkeypatch.setattr(limits, "STAGED_SAMPLES", 25)
    return STORES[request.param]


def counted(kind, backend=HOST, model=0, part=slice(None), ids=False, **options):
    """In batches of three."""
    preds, targets = (x[part] for x in kind.samples(model))
    accumulator, native = kind.make(**kind.options | options), backend if kind.is_tensors else list
    beside = {"group": SITE[part]} if "groups" in options else {}
    beside |= {"ids": IDS[part]} if ids else {}
    for start in range(0, len(preds), 3):
        rows = slice(start, start + 3)
        others = {name: x[rows] for name, x in beside.items()}
        accumulator.update(native(preds[rows]), native(targets[rows]), **others)
    return accumulator


def of_site(kind, site, model=0):
    return [
        [x for x, own in zip(side, SITE, strict=True) if own == site]
        for side in kind.samples(model)
    ]


def assert_outcomes(found, expected, order=slice(4)):
    for name, counts in expected.items():
        assert np.asarray(getattr(found, name))[..., order].tolist() == counts.tolist(), name


def recall_of(kind, samples):
    """By class, at the last step."""
    outcomes = kind.outcomes(*samples)
    return np.atleast_2d(outcomes["tp"] / (outcomes["tp"] + outcomes["fn"]))[-1]


def auc_of(scores, truths):
    pairs = itertools.product(
        *([s for s, t in zip(scores, truths, strict=True) if t == x] for x in (1, 0))
    )
    return np.mean([(a > b) + (a == b) / 2 for a, b in pairs])


def last_question(kind, samples):
    """Each sample's score for the last class, and whether that is true."""
    preds, targets = map(np.array, samples)
    if preds.ndim == 1:
        return preds, targets
    return preds[:, -1], targets[:, -1] if targets.ndim > 1 else targets == 3


@pytest.mark.parametrize("groups", [SITES, "auto"], ids=["named", "auto"])
def test_counts_and_groups(kind, store, groups, backend):
    accumulator = counted(kind, backend, groups=groups, **store)
    assert accumulator.groups == SITES
    assert_outcomes(accumulator.outcomes(), kind.outcomes(*kind.samples()))
    each = [kind.outcomes(*of_site(kind, site)) for site in SITES]
    stacked = {name: np.stack([x[name] for x in each]) for name in each[0]}
    assert_outcomes(accumulator.outcomes(by_group=True), stacked)
    assert_outcomes(accumulator.group("north").outcomes(), each[1])
    assert accumulator.recall(by_group=True).shape[0] == len(SITES)
    assert backend.owns(accumulator.support) or not kind.is_tensors


@pytest.mark.parametrize("groups", [SITES, "auto"], ids=["named", "auto"])
def test_sums_copies_and_files(kind, store, groups, tmp_path):
    whole = counted(kind, groups=groups, **store)
    halves = [counted(kind, part=x, groups=groups, **store) for x in (slice(21), slice(21, None))]
    whole.save(tmp_path / "counts")
    loaded = kind.make(**kind.options, groups=groups, **store)
    loaded.load_state_dict(whole.state_dict())
    copies = [sum(halves), cmcore.merge(halves), cmcore.load(tmp_path / "counts"), loaded]
    copies += [
        pickle.loads(pickle.dumps(whole)),
        whole.copy(),
        whole.all_reduce(),
        whole.to("numpy"),
    ]
    stored = whole.state_dict()
    whole.reset()
    assert (whole.total, whole.groups) == (0, [] if groups == "auto" else SITES)
    twice = kind.outcomes(*(2 * side for side in kind.samples()))
    for copy in copies:
        assert (type(copy), copy.state_dict()) == (kind.make, stored)
        copy.update(*kind.samples(), group=SITE)
        assert_outcomes(copy.outcomes(), twice)


def test_any_two_stores_add_and_compare(kind, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_DENSE", 0)
    stores = ["dense", "sparse", *["classwise"] * (kind is KINDS["matrix"])]
    both = kind.outcomes(*(x + y for x, y in zip(kind.samples(0), kind.samples(1), strict=True)))
    for first, second in itertools.product(stores, repeat=2):
        a, b = counted(kind, store=first), counted(kind, model=1, store=second)
        assert_outcomes((a + b).outcomes(), both)
        assert a != b
        assert a == counted(kind, store=second)


def test_from_data(kind, framework):
    preds, targets = kind.samples()
    options = {n: x for n, x in kind.options.items() if n not in ("labels", "thresholds")}
    has_scores = kind.make in (cmcore.ThresholdSweep, cmcore.TopK)
    is_sweep, native = kind.make is cmcore.ThresholdSweep, framework if kind.is_tensors else list
    given = {"scores" if has_scores else "preds": native(preds), "targets": native(targets)}
    found = kind.make.from_data(**given, group=SITE, ids=IDS, **options)
    assert found.groups == SITES
    assert found.labels[:4] == (list(range(len(found.labels))) if kind.is_tensors else NAMES)
    for counts, samples in (
        (found, (preds, targets)),
        (found.group("west"), of_site(kind, "west")),
    ):
        expected = kind.outcomes(*samples)
        for step, cut in enumerate(CUTS if is_sweep else ()):
            assert_outcomes(counts.at(cut).outcomes(), {n: x[step] for n, x in expected.items()})
        if not is_sweep:
            assert_outcomes(counts.outcomes(), expected)
    growing = kind.make.from_data(**given, group=SITE, groups="auto", **options)
    growing.update(native(preds), native(targets), group="new")
    assert growing.groups == sorted([*SITES, "new"])


def test_reports(kind, store, capsys):
    accumulator, samples = counted(kind, groups=SITES, **store), kind.samples()
    figures, by_group = (
        accumulator.report(by_group=x, intervals=True).to_dict() for x in (False, True)
    )
    if kind.make is cmcore.ThresholdSweep:
        scores, truths = last_question(kind, samples)
        key = "roc_auc" if kind is KINDS["binary sweep"] else "roc_auc/dog"
        assert figures[key] == pytest.approx(auc_of(np.searchsorted(CUTS, scores, "right"), truths))
        assert figures[key.replace("auc", "auc_low")] < figures[key]
        expected = np.ravel(accumulator.average_precision())[-1]
        assert figures[key.replace("roc_auc", "average_precision")] == pytest.approx(expected)
        expected = accumulator.group("zenith").roc_auc(average="macro")
        assert by_group["roc_auc/zenith"] == pytest.approx(expected)
    else:
        assert [figures[f"recall/{x}"] for x in NAMES] == pytest.approx(recall_of(kind, samples))
        assert figures["recall_low/dog"] < figures["recall/dog"]
        own = kind.outcomes(*of_site(kind, "zenith"))
        pooled = own["tp"].sum() / (own["tp"] + own["fn"]).sum()
        expected = recall_of(kind, of_site(kind, "zenith")).mean() if kind.is_tensors else pooled
        assert by_group["recall/zenith"] == pytest.approx(expected)
    assert figures["total"] >= SIZE
    accumulator.summary(by_group=True)
    printed = capsys.readouterr().out
    assert all(site in printed for site in SITES)


def test_to_pandas(kind, store):
    frame, expected = counted(kind, **store).to_pandas(), kind.outcomes(*kind.samples())
    if frame.index.name == "predicted":
        assert [frame.loc[name, name] for name in NAMES] == expected["tp"].tolist()
    else:
        tp = expected["tp"][:, 1] if kind is KINDS["binary sweep"] else expected["tp"].ravel()
        assert frame["tp"].tolist() == tp.tolist()


@pytest.mark.parametrize("ids", [False, True], ids=["positions", "ids"])
def test_examples(kind, backend, ids):
    """The misses of the last class, at the last step."""
    accumulator = counted(kind, backend, ids=ids, keep_samples=True, groups="auto")
    last = (max(kind.steps - 1, 0), len(accumulator.labels[:4]) - 1, False, True)
    misses = [kind.answers(*pair).count(last) for pair in zip(*kind.samples(), strict=True)]
    names = IDS if ids else range(SIZE)

    def found(counts):
        if kind is KINDS["top-k"]:
            return counts.examples(true="dog", n=None)
        if kind is KINDS["binary sweep"]:
            return counts.examples(true=1, predicted=0, threshold=CUTS[-1], n=None)
        if kind is KINDS["multilabel"] or kind.steps:
            cut = {"threshold": CUTS[-1]} if kind.steps else {}
            return counts.examples("dog", true=True, predicted=False, n=None, **cut)
        others = [label for label in counts.labels if label != "dog"]
        listed = [
            x for other in others for x in counts.examples(true="dog", predicted=other, n=None)
        ]
        return listed if kind.is_tensors else [owner for owner, *_ in listed]

    assert sum(misses) > 0
    assert sorted(found(accumulator)) == sorted(np.repeat(names, misses).tolist())
    in_zenith = np.multiply(misses, np.equal(SITE, "zenith"))
    assert sorted(found(accumulator.group("zenith"))) == sorted(
        np.repeat(names, in_zenith).tolist()
    )


@pytest.mark.parametrize("over", ["samples", "groups"])
@pytest.mark.parametrize("name", [name for name in KINDS if "sweep" not in name])
def test_compare(name, over):
    kind, options = KINDS[name], {"keep_samples": True} if over == "samples" else {"groups": "auto"}
    a, b = (counted(kind, model=model, **options) for model in (0, 1))
    figures = cmcore.compare(a, b, ["recall"], over=over, draws=200).to_dict()
    first, second = (recall_of(kind, kind.samples(model)).mean() for model in (0, 1))
    assert [figures["a/recall"], figures["b/recall"]] == pytest.approx([first, second])
    low, high = figures["difference_low/recall"], figures["difference_high/recall"]
    assert -1 < low < second - first < high < 1
    assert (
        cmcore.compare(a, a, over=over, draws=200).to_dict()[
            "p/recall" if name in ("boxes", "spans") else "p/accuracy"
        ]
        == 1
    )


@pytest.mark.filterwarnings("ignore::cmcore.CmcoreWarning")
@pytest.mark.parametrize("over", ["samples", "groups"])
@pytest.mark.parametrize("name", [name for name in KINDS if "sweep" in name])
def test_compare_sweeps(name, over):
    kind, options = KINDS[name], {"keep_samples": True} if over == "samples" else {"groups": "auto"}
    a, b = (counted(kind, model=model, **options) for model in (0, 1))
    figures, same = (cmcore.compare(a, x, over=over, draws=200).to_dict() for x in (b, a))
    for key in ("roc_auc", "average_precision"):
        change = getattr(b, key)(average="macro") - getattr(a, key)(average="macro")
        assert figures[f"difference/{key}"] == pytest.approx(change)
        assert (
            -1 < figures[f"difference_low/{key}"] < change < figures[f"difference_high/{key}"] < 1
        )
        assert same[f"p/{key}"] == 1


@pytest.mark.parametrize("name", [name for name in KINDS if name != "binary sweep"])
def test_merge_by_label(name, store):
    kind = KINDS[name]
    preds, targets = (side[30:] for side in kind.samples())
    if kind.is_tensors:
        preds = [row[::-1] for row in preds]
        targets = [3 - x if isinstance(x, int) else x[::-1] for x in targets]
    turned = kind.make(**kind.options | {"labels": NAMES[::-1]}, groups=SITES[::-1], **store)
    turned.update(preds, targets, group=SITE[30:])
    merged = cmcore.merge([counted(kind, part=slice(30), groups="auto", **store), turned])
    assert (merged.labels[:4], merged.groups) == (NAMES, SITES)
    theirs = {n: x[..., ::-1] for n, x in kind.outcomes(preds, targets).items()}
    theirs = theirs if kind.is_tensors else kind.outcomes(preds, targets)
    mine = kind.outcomes(*(side[:30] for side in kind.samples()))
    assert_outcomes(merged.outcomes(), {name: mine[name] + theirs[name] for name in mine})


@pytest.mark.parametrize("name", ["matrix", "boxes", "spans"])
def test_collapse(name, store):
    whole = counted(KINDS[name], **store)
    fewer = whole.collapse({"pet": ["cat", "dog"]})
    assert fewer.labels == ["pet", "ant", "bee", *whole.labels[4:]]
    places, expected = [1, 2, 0, 0, 3], np.zeros((fewer.num_classes,) * 2, int)
    for (row, column), count in np.ndenumerate(whole.to_numpy()):
        expected[places[row], places[column]] += count
    assert fewer.to_numpy().tolist() == expected.tolist()
    if "keep_samples" in store:
        assert len(fewer.examples(true="pet", predicted="pet", n=None)) == expected[0, 0]


def test_a_class_lists_the_metrics_of_its_kind(kind):
    every = set(cmcore.metrics.__all__) - {"Outcomes"}
    listed = every & set(dir(kind.make))
    if kind.make is cmcore.TopK:
        assert listed == {"accuracy", "recall"}
    elif kind.is_tensors:
        assert listed == every
    else:
        assert {"precision", "recall", "f1"} <= listed
        assert not {"accuracy", "specificity", "mcc"} & listed
    assert "def update" in inspect.getsource(kind.make.update)
    assert inspect.getsource(kind.make).startswith(f"class {kind.make.__name__}(")
