"""Which class, order and average is meant: a warning only where cmcore cannot know."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import cmcore
from cmcore import CmcoreWarning, ConfusionMatrix, ThresholdSweep

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FD, SD = ConfusionMatrix.from_data, ThresholdSweep.from_data
SCORES, FRAUD = [0.9, 0.8, 0.2, 0.1], ["fraud", "fraud", "legit", "legit"]
GRADES = ["low", "mid", "high"]
GRADED = {
    "preds": ["low", "mid", "high", "high", "mid", "low"],
    "targets": ["low", "high", "high", "mid", "low", "low"],
}
TAGS = {"scores": [[0.9, 0.3], [0.8, 0.1], [0.6, 0.2], [0.5, 0.05]]}
TAGS["targets"] = [[1, 1], [1, 0], [0, 1], [0, 0]]
MASK = (np.random.default_rng(0).random((8, 8)) < 0.2).astype(np.uint8)
PALETTE = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)
SITES = {"preds": [1, 0, 0, 0] * 2, "targets": [1, 1, 0, 0] * 2, "group": [0] * 4 + [1] * 4}


def ordered_scores(**options):
    targets = pd.Categorical(GRADES, GRADES, ordered=True)
    return FD(preds=np.eye(3)[[1, 2, 0]], targets=targets, **options).accuracy()


def updated(cm, *batch):
    cm.update(*batch)
    return cm


def compared(**options):
    a, b = (FD(**SITES, positive=1, keep_samples=True) for _ in range(2))
    return cmcore.compare(a, b, ["recall"], draws=20, **options).to_dict()["a/recall"]


# name: (what the warning says, a call that takes options, the figure, the cure, the right figure)
CASES = {
    "sweep": (
        "second in the alphabet, which here is 'legit'; give positive='fraud'",
        lambda **o: SD(scores=SCORES, targets=FRAUD, **o).roc_auc(),
        *(0, {"positive": "fraud"}, 1),
    ),
    "threshold": (
        "positive='fraud'",
        lambda **o: FD(preds=SCORES, targets=FRAUD, threshold=0.5, **o).recall(average="binary"),
        *(0, {"positive": "fraud"}, 1),
    ),
    "binary": (
        "positive='fraud'",
        lambda **o: FD(preds=FRAUD[1:] + FRAUD[-1:], targets=FRAUD, **o).recall(average="binary"),
        *(1, {"positive": "fraud"}, 0.5),
    ),
    "after a pickle and a merge": (
        "positive='fraud'",
        lambda **o: cmcore.metrics.precision(
            cmcore.merge(
                [pickle.loads(pickle.dumps(FD(preds=FRAUD[:1] * 4, targets=FRAUD, **o)))]
            ).outcomes(),
            average="binary",
        ),
        *(0, {"positive": "fraud"}, 0.5),
    ),
    "capitals sort first": (
        "which here is 'no'",
        lambda **o: SD(scores=[1, 0], targets=["Yes", "no"], **o).roc_auc(),
        *(0, {"positive": "Yes"}, 1),
    ),
    "unnamed columns": ("columns have no names", ordered_scores, 0, {"labels": sorted(GRADES)}, 1),
    "weighted kappa": (
        "in that of the alphabet; give labels=",
        lambda **o: FD(**GRADED, **o).kappa("quadratic"),
        *(-2 / 7, {"labels": GRADES}, 2 / 3),
    ),
    "compare": ('average="binary"', compared, 0.75, {"average": "binary"}, 0.5),
    "by group": (
        'average="binary"',
        lambda **o: FD(**SITES, positive=1).report(by_group=True, **o).to_dict()["recall/0"],
        *(0.75, {"average": "binary"}, 0.5),
    ),
    "near misses": (
        "'Cat' is not the class 'cat'",
        lambda preds=("Cat", "Dog "): FD(
            preds=preds, targets=["cat", "dog"], catch_all="?"
        ).accuracy(),
        *(0, {"preds": ["cat", "dog"]}, 1),
    ),
    "numbers in a catch-all": (
        "nearly all predictions are outside",
        lambda **o: FD(preds=[0, 1], targets=["cat", "dog"], catch_all="?", **o).accuracy(),
        *(0, {"labels": ["cat", "dog"]}, 1),
    ),
    "masks of 255": (
        "as in targets == 255",
        lambda targets=MASK * 255: FD(preds=MASK, targets=targets).num_classes,
        *(3, {"targets": MASK * 255 == 255}, 2),
    ),
    "colours": (
        "pictures in colour",
        lambda x=PALETTE[MASK * 2]: FD(preds=x, targets=x).total,
        *(192, {"x": MASK}, 64),
    ),
    "numbered from 1": (
        "targets are numbered from 1.*add 1 to preds",
        lambda add=0: FD(preds=np.arange(3) + add, targets=[1, 2, 3]).accuracy(),
        *(0, {"add": 1}, 1),
    ),
    "one class off, when read": (
        "one class lower.*add 1",
        lambda add=0: updated(
            ConfusionMatrix(9), np.arange(40) % 8 + add, np.arange(40) % 8 + 1
        ).accuracy(),
        *(0, {"add": 1}, 1),
    ),
    "a class ignored": (
        "if 255 is the other class",
        lambda value=255: (
            updated(ConfusionMatrix(2, ignore_index=255), MASK, MASK * value).iou().sum()
        ),
        *(1, {"value": 1}, 2),
    ),
    "columns of labels": (
        "multilabel=True",
        lambda **o: SD(**TAGS, **o).roc_auc(average="macro"),
        *(0.75, {"multilabel": True}, 1),
    ),
    "indicators": (
        "MultilabelConfusionMatrix",
        lambda kind=ConfusionMatrix: kind.from_data(
            preds=TAGS["targets"], targets=TAGS["targets"]
        ).tp.sum(),
        *(8, {"kind": cmcore.MultilabelConfusionMatrix}, 4),
    ),
    "other spellings": (
        "most samples are in classes that only one side has",
        lambda s="s": FD(preds=[f"cat{s}", f"dog{s}", "x"], targets=["cat", "dog", "x"]).accuracy(),
        *(1 / 3, {"s": ""}, 1),
    ),
    "one other spelling": (
        "such as 'puppy'",
        lambda dog="puppy": FD(
            preds=["cat"] * 15 + [dog] * 5, targets=["cat"] * 15 + ["dog"] * 5
        ).accuracy(),
        *(0.75, {"dog": "dog"}, 1),
    ),
    "a table with other spellings": (
        "only one side has",
        lambda s="s": (
            ConfusionMatrix.from_matrix(
                pd.DataFrame(np.diag([4, 4, 1]), ["cat", "dog", "x"], [f"cat{s}", f"dog{s}", "x"]),
                rows="true",
            ).num_classes
        ),
        *(5, {"s": ""}, 3),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_doubt_is_said_once_at_the_users_line_and_its_cure_works(name):
    said, call, figure, cure, right = CASES[name]
    with pytest.warns(CmcoreWarning, match=said) as caught:
        assert call() == pytest.approx(figure)
    assert [x.filename for x in caught] == [__file__]
    assert call(**cure) == pytest.approx(right)


def test_later_reads_do_not_warn_again_unless_it_is_an_error():
    cm = FD(preds=FRAUD, targets=FRAUD)
    for _ in range(2):
        with pytest.raises(CmcoreWarning):
            cm.f1(average="binary")
    with warnings.catch_warnings(record=True, action="always") as caught:
        cm.report(average="binary", intervals=True)
        cm.f1(average="binary")
    assert len(caught) == 1


@pytest.mark.parametrize(
    "pair",
    [
        (0, 1),
        (False, True),
        ("no", "yes"),
        ("NEGATIVE", "POSITIVE"),
        ("False", "True"),
        ("0", "1"),
        (-1, 1),
        ("not spam", "spam"),
    ],
)
def test_evident_pairs_are_quiet(pair):
    targets = [pair[1]] * 2 + [pair[0]] * 2
    assert SD(scores=SCORES, targets=targets).roc_auc() == 1
    assert FD(preds=targets, targets=targets).f1(average="binary") == 1


def test_ordinary_use_is_quiet():
    rng = np.random.default_rng(0)
    assert FD(preds=FRAUD, targets=FRAUD, labels=["fraud", "legit"]).f1(average="binary") == 1
    street = np.where(rng.random((4, 16, 3)) < 0.1, 255, rng.integers(19, size=(4, 16, 3)))
    assert FD(preds=street % 255, targets=street, ignore_index=255).accuracy() == 1
    for narrow in (street % 3, street % 2 * 255, np.where(street > 9, 255, street % 2)):
        assert FD(preds=narrow, targets=narrow).accuracy() == 1
    assert updated(ConfusionMatrix(19, ignore_index=255), [3, 4, 5], [3, 3, 255]).accuracy() == 0.5
    answers = ["cat", "no idea", "a fox?", "dog", "hmm"]
    assert FD(preds=answers, targets=["cat", "dog"] * 2 + ["cat"], catch_all="?").coverage() == 0.4
    assert FD(preds=[0] * 99, targets=np.arange(99) % 9).accuracy() == 1 / 9
    assert FD(preds=["g1", "g2", "g3"], targets=["g1", "g2", "g3"]).kappa("linear") == 1
    assert compared(average="macro") == 0.75


@pytest.mark.parametrize("labels", [["spam", "ham"], {0: "spam", 1: "ham"}])
def test_names_keep_their_values_when_the_first_is_positive(labels, tmp_path):
    exact = SD(scores=SCORES, targets=[0, 0, 1, 1], labels=labels, positive="spam")
    fixed = updated(
        ThresholdSweep([0.2, 0.8], labels=labels, positive="spam"), SCORES, [0, 0, 1, 1]
    )
    fixed.save(tmp_path / "a")
    for sweep in (exact, cmcore.merge([cmcore.load(tmp_path / "a")])):
        assert (sweep.roc_auc(), sweep.labels[1]) == (1, "spam")
        assert sweep.at(0.2) == FD(
            preds=SCORES, targets=[0, 0, 1, 1], labels=labels, positive="spam", threshold=0.2
        )
        assert sweep.at(0.2).precision(average="binary") == 2 / 3


@pytest.mark.parametrize("preds", [[True, False, "unsure"], ["True", "false", "unsure"]])
def test_true_is_one_beside_a_stray_answer(preds):
    assert FD(preds=preds, targets=[1, 0, 1], catch_all="?").accuracy() == 2 / 3
    assert FD(preds=preds[:2], targets=[1, 0]).accuracy() == 1
    assert FD(preds=[1, 0, 7], targets=["True", "False", "True"], catch_all="?").accuracy() == 2 / 3


def test_a_catch_all_is_no_category_until_used_and_never_a_grade():
    batch = {"preds": list("aabb"), "targets": list("abbb")}
    assert FD(**batch, catch_all="?").gwet_ac1() == FD(**batch).gwet_ac1() == pytest.approx(9 / 17)
    batch = {"preds": [0, 1, 2, 2, 9, 9], "targets": [0, 1, 2, 1, 2, 2], "catch_all": "?"}
    up, down = (FD(**batch, labels=order) for order in ([0, 1, 2], [2, 1, 0]))
    far = np.array([[0, 1, 4], [1, 0, 1], [4, 1, 0], [4, 4, 4]])
    cells = up.to_numpy()[:, :3]
    expected = 1 - (far * cells).sum() / (far * np.outer(cells.sum(1), cells.sum(0)) / 6).sum()
    assert [up.kappa("quadratic"), down.kappa("quadratic")] == pytest.approx([expected] * 2)


def outputs(counts):
    from matplotlib.text import Text

    report = counts.report()
    yield from (
        str(report),
        report.to_markdown(),
        report.to_latex(),
        report.to_html(),
        repr(counts),
    )
    yield from [counts.to_html()] if hasattr(counts, "to_html") else []
    for name in ("plot", "plot_errors", "plot_roc", "plot_precision_recall"):
        if hasattr(counts, name):
            ax = getattr(counts, name)(path=cmcore._display.plots.canvas.OFF_SCREEN)
            yield " ".join(text.get_text() for text in ax.figure.findobj(Text))


def test_every_output_says_what_was_assumed():
    import cmcore._display.plots.canvas

    box = {"boxes": [[0, 0, 9, 9]], "labels": [0], "scores": [0.9]}
    for counts, words in [
        (
            FD(preds=SCORES, targets=FRAUD, threshold=0.35, positive="fraud"),
            ["class: fraud", "0.35"],
        ),
        (SD(scores=SCORES, targets=FRAUD, positive="fraud"), ["ositive class", "fraud"]),
        (updated(cmcore.MultilabelConfusionMatrix(2, threshold=0.35), *TAGS.values()), ["0.35"]),
        (
            updated(cmcore.BoxConfusionMatrix(1, iou=0.65, min_score=0.35), box, box),
            ["0.65", "0.35"],
        ),
    ]:
        for output in outputs(counts):
            assert all(word in output for word in words), output


def test_tables_say_which_average_they_hold():
    report = FD(**SITES).report({"a\x1b[0m": "recall"}, by_group=True)
    assert report.to_csv().splitlines()[:2] == [
        "group,accuracy,a\\x1b[0m,support,average",
        "0,0.75,0.75,4,macro",
    ]
    assert report.to_pandas().attrs["average"] == "macro"
    assert not any(
        "\x1b" in x
        for x in (str(report), report.to_html(), report.to_latex(), report.to_markdown())
    )


def test_what_is_undefined_in_a_group_is_not_worst():
    cm = FD(preds=[0, 0, 1, 0, 1, 1], targets=[0, 0, 1, 1, 1, 1], group=list("aabbcc"))
    for options in ({"average": "binary"}, {"exclude": [0]}):
        report = cm.report(["recall", "dice"], sort_by="recall", by_group=True, **options)
        table = report.to_pandas()
        assert list(table.index) == ["b", "c", "a", "pooled"]
        assert table.loc["a", ["recall", "dice"]].isna().all()
        assert "undefined" in str(report)
    by_class = FD(preds=[0, 1, 2], targets=[1, 1, 2]).report(["recall"], sort_by="recall")
    assert list(by_class.to_pandas().index[:3]) == ["1", "2", "0"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FD(preds=[0], targets=[0], lables=[0]), "from_data got .*'lables'.*mean 'labels'"),
        (
            lambda: SD(scores=SCORES, targets=[1, 1, 0, 0]).interval("roc_auc", bogus=1),
            "roc_auc got .*'bogus'",
        ),
        (lambda: FD(**SITES).interval("f1", averge="macro"), "f1 got .*mean 'average'"),
        (lambda: ConfusionMatrix.from_matrix([[1]], rows="true", weigted=True), "from_matrix got"),
        (lambda: cmcore.functional.empty(2, ignore=1), "empty got"),
        (lambda: cmcore.read("a.csv", pred="p", true="t", lables=[0]), "read got"),
        (lambda: cmcore.BoxConfusionMatrix.from_data(preds=[], targets=[], io=1), "from_data got"),
        (
            lambda: FD(preds=[0], targets=[0], group=[object()]),
            "groups must be numbers, text or dates",
        ),
    ],
)
def test_an_unknown_option_is_an_error_about_the_call(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_small_things():
    assert (cmcore.TopK(3).k, cmcore.TopK(9).k) == (3, 5)
    with pytest.raises(ValueError, match="only 3 classes"):
        cmcore.TopK(3, 5)
    months = pd.Series(pd.period_range("2024-01", periods=2, freq="M"))
    cm = FD(preds=[0, 1], targets=[0, 0], group=months)
    assert (cm.groups, cm.group(months[0]).accuracy()) == (["2024-01", "2024-02"], 1)
    labels = np.arange(12_000) % 6000
    sparse = FD(preds=labels, targets=labels)
    assert (sparse + updated(ConfusionMatrix(6000), labels, labels)).total == 24_000
