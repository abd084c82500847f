"""Which class, order and average is meant: an error only where cmcore cannot know."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest

import cmcore
from cmcore import ConfusionMatrix, ThresholdSweep

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FD, SD = ConfusionMatrix.from_data, ThresholdSweep.from_data
SCORES, FRAUD = [0.9, 0.8, 0.2, 0.1], ["fraud", "fraud", "legit", "legit"]
YES, ONE_HOT = ["yes", "yes", "no", "no"], np.eye(4, dtype=int)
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
    a, b = (FD(**SITES, keep_samples=True) for _ in range(2))
    return cmcore.compare(a, b, ["recall"], draws=20, **options).to_dict()["a/recall"]


# name: (what the error says, a call that takes options, the cure, the right figure)
CASES = {
    "sweep": (
        "give positive='fraud' or positive='legit'",
        lambda **o: SD(scores=SCORES, targets=FRAUD, **o).roc_auc(),
        *({"positive": "fraud"}, 1),
    ),
    "numbered classes": (
        "give positive=1 or positive=2",
        lambda **o: SD(scores=SCORES, targets=[1, 1, 2, 2], **o).roc_auc(),
        *({"positive": 1}, 1),
    ),
    "yes is declared first": (
        "by its name 'yes' is the positive class",
        lambda **o: SD(scores=SCORES, targets=YES, labels=["yes", "no"], **o).roc_auc(),
        *({"positive": "yes"}, 1),
    ),
    "threshold": (
        "positive='fraud'",
        lambda **o: FD(preds=SCORES, targets=FRAUD, threshold=0.5, **o).accuracy(),
        *({"positive": "fraud"}, 1),
    ),
    "binary": (
        "positive='fraud'",
        lambda **o: FD(preds=FRAUD[1:] + FRAUD[-1:], targets=FRAUD, **o).recall(average="binary"),
        *({"positive": "fraud"}, 0.5),
    ),
    "after a pickle and a merge": (
        "positive='fraud'",
        lambda **o: cmcore.metrics.precision(
            cmcore.merge(
                [pickle.loads(pickle.dumps(FD(preds=FRAUD[:1] * 4, targets=FRAUD, **o)))]
            ).outcomes(),
            average="binary",
        ),
        *({"positive": "fraud"}, 0.5),
    ),
    "after a collapse": (
        "positive='sure'",
        lambda **o: FD(**GRADED).collapse({"sure": ["low", "high"]}).copy(**o).f1(average="binary"),
        *({"positive": "sure"}, 2 / 3),
    ),
    "by group": (
        "positive='fraud'.*average=\"macro\"",
        lambda **o: (
            FD(preds=FRAUD[:1] * 4, targets=FRAUD, group=[0] * 4, **o)
            .report(by_group=True)
            .to_dict()["recall/0"]
        ),
        *({"positive": "fraud"}, 1),
    ),
    "columns in an ordered categorical's order": (
        "have no names",
        ordered_scores,
        {"labels": sorted(GRADES)},
        1,
    ),
    "columns in an unordered one's": (
        "have no names.*labels=",
        lambda **o: FD(preds=np.eye(3), targets=pd.Categorical(GRADES, GRADES), **o).accuracy(),
        *({"labels": GRADES}, 1),
    ),
    "weighted kappa": (
        "in that of the alphabet; give labels=",
        lambda **o: FD(**GRADED, **o).kappa("quadratic"),
        *({"labels": GRADES}, 2 / 3),
    ),
    "one-hot rows": (
        "one_hot=True",
        lambda **o: FD(preds=ONE_HOT, targets=np.roll(ONE_HOT, 1, 1), **o).total,
        *({"one_hot": True}, 4),
    ),
    "a frame of one-hot truths": (
        "one_hot=True",
        lambda **o: FD(
            preds=ONE_HOT / 2 + 0.1, targets=pd.DataFrame(ONE_HOT, columns=[*"abcd"]), **o
        ).accuracy(),
        *({"one_hot": True}, 1),
    ),
    "one-hot truths in a sweep": (
        "one_hot=True",
        lambda **o: SD(scores=ONE_HOT / 2 + 0.1, targets=ONE_HOT, **o).roc_auc(average="macro"),
        *({"one_hot": True}, 1),
    ),
    "Cat and cat": (
        "only in their spelling.*labels=",
        lambda **o: FD(preds=["Cat", "dog"], targets=["cat", "dog"], **o).accuracy(),
        *({"labels": ["Cat", "cat", "dog"]}, 0.5),
    ),
    "near misses": (
        "'Cat' differs from the class 'cat'.*labels=",
        lambda **o: FD(preds=["Cat", "dog"], targets=["cat", "dog"], catch_all="?", **o).accuracy(),
        *({"labels": ["cat", "dog"]}, 0.5),
    ),
    "numbers in a catch-all": (
        "numbers and the other names",
        lambda **o: FD(preds=[0, 1], targets=["cat", "dog"], catch_all="?", **o).accuracy(),
        *({"labels": ["cat", "dog"]}, 1),
    ),
    "masks of 255": (
        "as in targets == 255",
        lambda targets=MASK * 255: FD(preds=MASK, targets=targets).num_classes,
        *({"targets": MASK * 255 == 255}, 2),
    ),
    "colours": (
        "pictures in colour.*labels=",
        lambda **o: FD(preds=PALETTE[MASK * 2], targets=PALETTE[MASK * 2], **o).total,
        *({"labels": [0, 128]}, 192),
    ),
    "numbered from 1": (
        "targets are numbered from 1.*add 1 to preds.*labels=",
        lambda **o: FD(preds=np.arange(3), targets=[1, 2, 3], **o).error_rate(),
        *({"labels": range(4)}, 1),
    ),
    "NA among numbers": (
        "missing",
        lambda **o: FD(preds=["1", "2", "1"], targets=["1", "2", "NA"], **o).accuracy(),
        *({"ignore_index": math.nan}, 1),
    ),
    "columns of labels": (
        "multilabel=True",
        lambda **o: SD(**TAGS, **o).roc_auc(average="macro"),
        *({"multilabel": True}, 1),
    ),
    "indicators": (
        "MultilabelConfusionMatrix",
        lambda kind=ConfusionMatrix: kind.from_data(
            preds=TAGS["targets"], targets=TAGS["targets"]
        ).tp.sum(),
        *({"kind": cmcore.MultilabelConfusionMatrix}, 4),
    ),
    "other spellings": (
        "only the predictions have 'cats'",
        lambda s="s": FD(preds=[f"cat{s}", f"dog{s}", "x"], targets=["cat", "dog", "x"]).accuracy(),
        *({"s": ""}, 1),
    ),
    "one other spelling": (
        "only the predictions have 'puppy'",
        lambda dog="puppy": FD(
            preds=["cat"] * 15 + [dog] * 5, targets=["cat"] * 15 + ["dog"] * 5
        ).accuracy(),
        *({"dog": "dog"}, 1),
    ),
    "a table with other spellings": (
        "only the predictions have",
        lambda s="s": (
            ConfusionMatrix.from_matrix(
                pd.DataFrame(np.diag([4, 4, 1]), ["cat", "dog", "x"], [f"cat{s}", f"dog{s}", "x"]),
                rows="true",
            ).num_classes
        ),
        *({"s": ""}, 3),
    ),
    "costs": (
        'rows="true"',
        lambda **o: FD(
            preds=[0] * 5 + [1] + [0] * 3 + [1] * 2, targets=[0] * 6 + [1] * 5
        ).expected_cost([[0, 1], [5, 0]], **o),
        *({"rows": "true"}, 16 / 11),
    ),
    "a detector's matrix": (
        "background=True.*background=False",
        lambda **o: ConfusionMatrix.from_matrix(
            [[8, 1, 1], [0, 8, 2], [2, 1, 0]], rows="true", labels=["a", "b", "background"], **o
        ).f1(average="macro"),
        *({"background": True}, 0.8),
    ),
    "shares": (
        "these are shares.*weighted=True",
        lambda **o: ConfusionMatrix.from_matrix(
            [[0.9, 0.1], [0.3, 0.7]], rows="true", **o
        ).accuracy(),
        *({"weighted": True}, 0.8),
    ),
    "ids that repeat": (
        "the id 'a' occurs more than once.*group=",
        lambda **o: FD(preds=[0, 1, 1], targets=[0, 1, 1], ids=[*"aba"], **o).total,
        *({"group": ["strict", "strict", "loose"]}, 3),
    ),
    "scores that float64 would tie": (
        "subtract the lowest score",
        lambda less=0: SD(scores=np.array([2**53, 2**53 + 1]) - less, targets=[0, 1]).roc_auc(),
        *({"less": 2**53}, 1),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_guess_is_refused_and_its_cure_works(name):
    said, call, cure, right = CASES[name]
    with pytest.raises(ValueError, match=said):
        call()
    assert call(**cure) == pytest.approx(right)


def test_with_two_classes_one_figure_is_the_positive_ones():
    import torch

    from cmcore.integrations.torch import MetricModule

    cm = FD(**SITES)
    assert compared() == cm.report(by_group=True).to_dict()["recall/0"] == 0.5
    assert compared(average="macro") == 0.75
    assert MetricModule(cm.to("torch"), ["recall"]).compute() == {"recall": 0.5}
    assert "F1 of 1" in cm.to_html()
    scores = torch.tensor([[0.1, 0.9], [0.2, 0.8], [0.15, 0.85], [0.9, 0.1]])
    sweep = SD(scores=scores, targets=[1, 1, 0, 0], group=[0] * 4)
    by_group = sweep.report(["average_precision"], by_group=True).to_dict()
    assert by_group["average_precision/0"] == sweep.average_precision()[1]


def test_a_table_that_lists_the_positive_class_first():
    names = ["Positive", "Negative"]
    table = pd.DataFrame([[8, 2], [1, 199]], names, names)
    cm = ConfusionMatrix.from_matrix(table, rows="true")
    assert cm.sensitivity(average="binary") == 0.8
    named = {"TP": 8, "FN": 2, "FP": 1, "TN": 199}
    assert (
        ConfusionMatrix.from_matrix(named, labels=names).to_numpy("true").tolist()
        == table.values.tolist()
    )


@pytest.mark.parametrize("name", [".pred_no", "p_no", "No score", "prob(no)", "no"])
def test_a_score_column_that_is_named_after_a_class(name):
    scores, targets = pd.Series(SCORES, name=name), YES[::-1]
    assert SD(scores=scores, targets=targets).roc_auc() == 1
    assert FD(preds=scores, targets=targets, threshold=0.5).accuracy() == 1
    assert SD(scores=scores, targets=YES, positive="yes").roc_auc() == 1
    assert SD(scores=scores.rename("no_dropout"), targets=YES).roc_auc() == 1
    with pytest.raises(ValueError, match="positive='no'"):
        ThresholdSweep(labels=["no", "yes"]).update(scores, targets)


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
        ("no", "Yes"),
        ("ham", "SPAM"),
        ("benign", "malignant"),
        ("normal", "abnormal"),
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
            ax = getattr(counts, name)(path=cmcore._display.canvas.OFF_SCREEN)
            yield " ".join(text.get_text() for text in ax.figure.findobj(Text))


def test_every_output_says_what_was_assumed():
    import cmcore._display.canvas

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
        "0,0.75,0.5,4,binary",
    ]
    assert report.to_pandas().attrs["average"] == "binary"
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
        assert " - |" in str(report)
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
