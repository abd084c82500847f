"""The worst group, rare classes, thresholds, and the page on a phone, on paper and by keyboard."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from cmcore import (
    BoxConfusionMatrix,
    ConfusionMatrix,
    MultilabelConfusionMatrix,
    SpanConfusionMatrix,
    ThresholdSweep,
)
from cmcore._cli import main
from cmcore._core import limits
from cmcore._display.explorer import examples
from tests.explorer.test_labels_page import cells, figures
from tests.explorer.test_never_misleads import MINUS, banded, matrix
from tests.explorer.test_page import data_of, texts

FD, SD = ConfusionMatrix.from_data, ThresholdSweep.from_data


def groups(page):
    return texts(page, "#groups tbody th")


def tagged(samples, labels, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.random((samples, labels)) < 0.1
    return 1 / (1 + np.exp(2 - rng.normal(3 * truth))), truth


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    return sorted(map(int, download.value.path().read_text().split()))


def test_a_group_that_misses_most_is_the_worst(visit, monkeypatch):
    truth = [["B-X"] * 10] * 2 + [["O"] * 10]
    preds = [["B-X"] * 2 + ["O"] * 8, ["B-X"] * 9 + ["B-Y"], ["B-X"] + ["O"] * 9]
    cm = SpanConfusionMatrix.from_data(preds=preds, targets=truth, group=["shy", "bold", "empty"])
    page = visit(cm.to_html())
    assert (groups(page), page.inner_text("#groups-title")) == (
        ["shy", "bold", "empty"],
        "Groups by F1, the lowest first",
    )
    page.select_option("#rank", "Precision")
    assert groups(page) == ["empty", "bold", "shy"]
    monkeypatch.setattr(limits, "PAGE_GROUPS", 1)
    data = data_of(cm.to_html())
    assert data["views"][1]["name"] == "shy"
    assert "the 1 where F1 is lowest" in data["notes"][-1]


def test_every_group_of_a_sweep_is_ranked_by_the_figure_on_show(visit, monkeypatch):
    (scores, truth), site = tagged(1500, 80), np.arange(1500) % 30
    truth[site == 7] = False
    sweep = SD(scores=scores, targets=truth, multilabel=True, group=site)
    expected = [
        str(x) for x in np.argsort(sweep.at(0.5).f1(average="micro", by_group=True)) if x != 7
    ]
    assert groups(visit(sweep.to_html())) == [*expected, "7"]
    monkeypatch.setattr(limits, "PAGE_GROUPS", 3)
    assert groups(visit(sweep.to_html())) == expected[:3]


def test_a_group_without_positives_is_last(visit):
    given = {"targets": [0, 0, 1, 1, 1, 0], "group": list("aabbcc")}
    scores = [0.9, 0.9, 0.9, 0.1, 0.9, 0.1]
    for counts in (SD(scores=scores, **given), FD(preds=scores, threshold=0.5, **given)):
        assert groups(visit(counts.to_html())) == ["b", "c", "a"]


def test_a_list_of_previews_needs_ids_that_are_positions():
    items, given = ["first", pd.NA, "third"], {"preds": [1, 1, 1], "targets": [0, 0, 0]}
    with pytest.raises(ValueError, match=r"dict\(zip"):
        FD(**given, ids=[2, 0, 1]).to_html(preview=items)
    for ids, preview in (([2, 0, 1], dict(zip([2, 0, 1], items, strict=True))), ([0, 1, 2], items)):
        shown = data_of(FD(**given, ids=ids).to_html(preview=preview))["examples"]["preview"]
        assert shown == [{"text": "first"}, None, {"text": "third"}]


def test_rough_areas_and_chosen_thresholds_say_so(visit):
    scores, truth = (x[:, 0] for x in tagged(500, 1))
    coarse, exact = ThresholdSweep(3), SD(scores=scores, targets=truth)
    coarse.update(scores, truth)
    page = visit(coarse.to_html())
    assert figures(page)["ROC AUC"].startswith("≈")
    assert "count as ties" in page.inner_text("#settings")
    page = visit(exact.to_html(threshold=exact.best_threshold()))
    assert figures(page)["ROC AUC"] == f"{exact.roc_auc():.3f}"
    assert "flatter" in page.inner_text("#settings")


def test_missed_boxes_are_not_confident_and_a_catch_all_is_explained(visit):
    box = {"boxes": [[0, 0, 1, 1]], "labels": [0]}
    preds = [{}] * 20 + [box | {"scores": [0.9]}]
    page = visit(
        BoxConfusionMatrix.from_data(preds=preds, targets=[box] * 21, keep_samples=True).to_html()
    )
    page.click("#confusions button")
    assert "Here are the first 12" in page.inner_text("#cell-text")
    page = visit(FD(preds=["a", "?"], targets=["a", "b"], catch_all="other").to_html())
    assert "“other” takes the predictions" in page.inner_text("#notes")


@pytest.mark.parametrize("slides", [False, True])
def test_ids_of_many_samples_of_many_labels(visit, slides, monkeypatch):
    scores, truth = tagged(15_000, 80)
    monkeypatch.setattr(examples, "_MOST_PACKED_BYTES", 1_200_000)  # which all the scores exceed
    given = {"targets": truth, "keep_samples": True}
    if slides:
        counts = SD(scores=scores, multilabel=True, **given)
    else:
        counts = MultilabelConfusionMatrix.from_data(preds=scores, threshold=0.5, **given)
    page = visit(counts.to_html())
    page.fill("#search", "79")
    page.click("#classes tbody button")
    for cell, is_flagged, is_true in (
        ("fp", True, False),
        ("fn", False, True),
        ("tn", False, False),
    ):
        page.click(f"#cell-{cell}")
        is_in = ((scores[:, 79] >= 0.5) == is_flagged) & (truth[:, 79] == is_true)
        assert downloaded(page) == np.flatnonzero(is_in).tolist()
    if slides:  # the page does not know where the low negatives lie
        page.press("#threshold", "Home")
        page.click("#cell-fp")
        expect(page.locator("#ids")).to_be_hidden()


def test_a_rare_class_has_examples_beside_a_common_one(monkeypatch):
    monkeypatch.setattr(limits, "PAGE_ID_BYTES", 300)
    cm = FD(preds=[*(1 + np.arange(900) % 9), 0], targets=[0] * 900 + [9], keep_samples=True)
    assert "900" in data_of(cm.to_html())["examples"]["id"]


def test_the_commands_pages(visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tags.txt").write_text("Rome B-LOC B-PER\n")
    assert main(["spans", "tags.txt", "--html", "a.html"]) == 0
    page = visit((tmp_path / "a.html").read_text())
    page.click("#confusions button")
    assert texts(page, "#examples li") == ["0 · at 0, 1"]
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=200)
    scores = rng.dirichlet([1, 1, 1], 200) * 0.7 + 0.3 * np.eye(3)[truth]
    pd.DataFrame(scores, columns=["p0", "p1", "p2"]).assign(
        y=truth, case=np.arange(200) % 12
    ).to_parquet("a.parquet")
    assert (
        main(
            [
                "report",
                "a.parquet",
                "--score",
                "p0",
                "p1",
                "p2",
                "--true",
                "y",
                "--pick",
                "f1",
                "--html",
                "a.html",
            ]
        )
        == 0
    )
    page, sweep = visit((tmp_path / "a.html").read_text()), SD(scores=scores, targets=truth)
    best = sweep.best_threshold()
    page.click("#classes bdi:text-is('2')")
    assert (float(page.input_value("#cut")), "flatter" in page.inner_text("#settings")) == (
        best[2],
        True,
    )
    page.fill("#cut", "0.2")
    page.press("#cut", "Enter")
    assert figures(page)["Micro F1"] == f"{sweep.at([*best[:2], 0.2]).f1(average='micro'):.3f}"
    assert "keep_samples" not in page.inner_text("#cell-text")


def test_means_over_cases(visit):
    rng = np.random.default_rng(0)
    cm = FD(
        preds=rng.integers(3, size=(12, 9)),
        targets=rng.integers(3, size=(12, 9)),
        group=np.arange(12),
    )
    low, high = cm.group_mean_interval("dice", average="macro")
    expected = f"macro avg {cm.group_mean('dice', average='macro'):.3f} ({low:.3f}, {high:.3f})"
    assert texts(visit(cm.to_html(group_mean=True)), "#means tfoot tr")[0].startswith(expected)


def test_only_what_got_worse(visit):
    now, before = (
        matrix([[9, 0, 0], [1, 8, 0], [0, 4, 5]], "abc"),
        matrix([[6, 3, 0], [0, 9, 0], [0, 0, 9]], "abc"),
    )
    page = visit(now.to_html(baseline=before))
    page.check("#worse")
    assert texts(page, "#confusions li") == ["c → b +4", "b → a +1"]
    assert texts(page, "#classes tbody th") == ["b", "c"]
    assert MINUS not in page.inner_text("#confusions")


def test_a_typed_threshold_is_exact_or_says_that_it_is_not(visit):
    scores, truth = (x[:, 0] for x in tagged(20_000, 1))
    sweep = SD(scores=scores, targets=truth, group=np.arange(20_000) % 40)
    page = visit(sweep.to_html(), 1280, 600)
    for typed, is_exact in (("0.37", True), ("0.371234", False)):
        page.fill("#cut", typed)
        page.press("#cut", "Enter")
        shown = page.input_value("#cut")
        assert (shown == typed, "nearest" in page.inner_text("#cut-note")) == (
            is_exact,
            not is_exact,
        )
        assert cells(page) == sweep.at(float(shown)).to_numpy().ravel().tolist()
    page.locator("#groups tbody tr").last.scroll_into_view_if_needed()
    expect(page.locator("#threshold")).to_be_in_viewport(ratio=1)


def test_counts_stay_on_one_line_and_paper_has_the_whole_table(visit):
    sweep = ThresholdSweep(5, 60, multilabel=True, weighted=True, groups=2)
    scores, truth = tagged(100, 60)
    sweep.update(scores, truth, weights=np.full(100, 1e6), group=np.arange(100) % 2)
    page = visit(sweep.to_html(), 360)
    for count in page.locator("#four b").all():
        assert count.bounding_box()["height"] < 30
        assert count.evaluate("x => x.scrollWidth <= x.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.set_viewport_size({"width": 680, "height": 900})  # as A4 is, within its margins
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert len(texts(page, "#classes tbody tr")) == 60
    assert page.evaluate("document.documentElement.scrollWidth") <= 680


def test_focus_and_headings(visit):
    cm = banded(60)
    page = visit(cm.to_html())
    for button, focused in (
        ("#classes tbody button", "#confusions-title"),
        ("#unfocus", "#confusions-title"),
        ("#classes thead button", "#classes thead button"),
        ("#more", "#classes tbody tr:nth-child(51) button"),
    ):
        page.locator(button).first.press("Enter")
        expect(page.locator(focused).first).to_be_focused()
    assert page.eval_on_selector_all("h1, h2, h3", "all => all.map((x) => x.tagName)")[:2] == [
        "H1",
        "H2",
    ]
    scores, truth = tagged(50, 3)
    page = visit(
        SD(scores=scores, targets=truth, multilabel=True, group=np.arange(50) % 2).to_html()
    )
    for button, focused in (
        ("#classes tbody button", "#label"),
        ("#groups tbody button", "#group"),
    ):
        page.locator(button).first.press("Enter")
        expect(page.locator(focused)).to_be_focused()


def test_right_to_left_names_keep_their_places(visit):
    first, second = "\u05d7\u05ea\u05d5\u05dc", "\u05db\u05dc\u05d1"
    page = visit(matrix([[5, 3], [0, 9]], [first, second]).to_html())
    page.click("#confusions button")
    true, pred = (x.bounding_box()["x"] for x in page.locator("#cell-title bdi").all())
    assert true < pred
    assert f"“\u2068{second}\u2069”: 37.5%" in page.text_content("#cell-text")
