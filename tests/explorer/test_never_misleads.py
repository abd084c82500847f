"""Baselines, examples, and getting about the page of a matrix."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from cmcore import BoxConfusionMatrix, ConfusionMatrix
from cmcore._core import limits
from tests.explorer.test_page import data_of, texts

FD = ConfusionMatrix.from_data
MINUS = "\N{MINUS SIGN}"


def matrix(counts, labels="ab"):
    return ConfusionMatrix.from_matrix(counts, rows="true", labels=list(labels))


def banded(size, names="class {}"):
    return matrix(90 * np.eye(size) + 7 * np.eye(size, k=1), [names.format(i) for i in range(size)])


def drawn_texts(page, action="dispatchEvent(new Event('afterprint'))"):
    """Each text that the canvas draws next."""
    return page.evaluate(
        f"""() => {{
            const [seen, pen] = [[], document.querySelector("canvas").getContext("2d")];
            pen.fillText = (text) => seen.push(text);
            {action};
            return seen;
        }}"""
    )


def test_a_baseline_of_another_size_is_compared_in_rates(visit):
    page = visit(matrix([[900, 100], [0, 1000]]).to_html(baseline=matrix([[80, 20], [0, 100]])))
    page.check("#change")
    assert texts(page, "#confusions li") == [f"a → b {MINUS}10.0%"]
    expect(page.locator("#scope")).to_contain_text("only rates are compared")


def test_a_baseline_is_lined_up_by_label(visit):
    now = FD(preds=list("abbcd"), targets=list("aabcd"), group=list("nnsww"))
    given = {"preds": list("ccbaa"), "targets": list("cbbaa"), "group": list("essnn")}
    page = visit(now.to_html(baseline=FD(**given, labels=list("cba"), groups=list("sne"))))
    assert texts(page, "#notes p") == [
        "Classes that the baseline lacks: d.",
        "Groups that the baseline lacks: w.",
        "Groups that only the baseline has: e.",
    ]
    assert texts(page, "#classes tbody td:nth-child(5)") == [
        f"{MINUS}0.333",
        "0.000",
        "+0.333",
        "\N{EN DASH}",
    ]
    assert texts(page, "#groups tbody tr")[0].startswith(f"n 0.500 {MINUS}0.500")
    page.check("#change")
    page.click("#classes button:text-is('d'), #classes bdi:text-is('d')")
    expect(page.locator("#cell-text")).to_contain_text("the change is undefined")
    assert "+100%" not in drawn_texts(page)
    page.click("#groups bdi:text-is('w')")
    expect(page.locator("#scope")).to_contain_text("w · % of the true class · The baseline lacks")
    with pytest.raises(ValueError, match="same labels="):
        now.to_html(baseline=matrix([[1, 0], [0, 1]], "xy"))


def test_a_series_gives_each_sample_its_own_text_or_an_error():
    frame = pd.DataFrame({"guess": [0, 1], "truth": [1, 1], "text": ["first", "second"]}, [1, 0])
    given = {"preds": frame["guess"], "targets": frame["truth"], "keep_samples": True}
    with pytest.raises(ValueError, match=r"ids=frame\.index.*tolist"):
        FD(**given).to_html(preview=frame["text"])
    for cm, preview in (
        (FD(**given, ids=frame.index), frame["text"]),
        (FD(**given), frame["text"].tolist()),
    ):
        assert [x["text"] for x in data_of(cm.to_html(preview=preview))["examples"]["preview"]] == [
            "first",
            "second",
        ]


def test_previews_and_ids_stay_as_typed(visit):
    typed = "  if x:\n\treturn  1 \u200f\u05e9\u05dc\u05d5\u05dd!"
    page = visit(FD(preds=[1], targets=[0], ids=["a  b\tc"]).to_html(preview=lambda _: typed))
    page.click("#confusions button")
    assert page.locator("#examples li > *").all_inner_texts() == [typed, "a  b\tc"]


def test_examples_are_the_most_confident_and_all_ids_can_be_had(visit, monkeypatch):
    monkeypatch.setattr(limits, "PAGE_ID_BYTES", 600)
    scores, groups = np.random.default_rng(0).uniform(0.5, 1, 300), np.arange(300) % 20
    cm = FD(preds=scores, targets=[0] * 300, threshold=0.5, group=groups, keep_samples=True)
    page, ranked = (
        visit(cm.to_html(), permissions=["clipboard-read", "clipboard-write"]),
        list(map(str, np.argsort(-scores))),
    )
    page.click("#confusions button")
    assert texts(page, "#examples bdi") == ranked[:12]
    with page.expect_download() as download:
        page.click("#download")
    assert download.value.path().read_text().split() == ranked
    page.select_option("#group", label="3")
    own, shown = [x for x in ranked if int(x) % 20 == 3], texts(page, "#examples bdi")
    assert shown == own[: len(shown)]
    page.click("#copy")
    expect(page.locator("#copied")).to_have_text("Copied 15.")
    assert page.evaluate("navigator.clipboard.readText()").split() == own


def test_settings_legends_and_the_number_of_classes(visit):
    page = visit(
        FD(preds=[0.9] * 5 + [0.4], targets=[1] * 5 + [0], threshold=0.3, catch_all="?").to_html()
    )
    assert texts(page, "#scope, #settings") == ["2 classes", "Positive class: 1; threshold: 0.3."]
    assert [x.replace(" ", "") for x in texts(page, "#legend span")] == [
        "Correctupto5",
        "Errorsupto1",
    ]
    cm = BoxConfusionMatrix.from_data(
        preds=[{}], targets=[{"boxes": [[0, 0, 1, 2]], "labels": [0]}], ids=["a.jpg"]
    )
    page = visit(cm.to_html())
    assert texts(page, "#scope, #settings") == ["1 class", "IoU: 0.5; least score: 0.25."]
    assert texts(page, "#legend span")[0].startswith("Missed, false or confused")
    page.click("#confusions button")
    assert texts(page, "#examples li") == ["a.jpg · at 0, 0, 1, 2"]


def test_back_applies_the_controls_that_it_restores(visit, pets):
    page = visit(pets.to_html())
    page.select_option("#measure", "pred")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#measure")).to_have_value("pred")
    expect(page.locator("#confusions li").first).to_contain_text("19.4%")


def test_a_class_in_the_table_opens_its_confusions(visit):
    ids = [f"{i}" + "\n" * 4 for i in range(60)]
    page = visit(FD(preds=[1] * 40 + [0] * 20, targets=[0] * 40 + [2] * 20, ids=ids).to_html())
    page.click("#confusions button")
    page.evaluate("document.getElementById('examples').scrollTop = 99")
    page.click("#classes bdi:text-is('2')")
    assert (texts(page, "#confusions li"), page.inner_text("#cell-title")) == (
        ["2 → 0 20"],
        "2 → 0",
    )
    expect(page.locator("#examples")).to_have_js_property("scrollTop", 0)
    page.click("#unfocus")
    assert len(texts(page, "#confusions li")) == 2


def test_a_search_puts_an_exact_match_first_with_its_confusions(visit):
    cm = banded(120, "{}")
    cm.update(["11"] * 50, ["10"] * 50)
    page = visit(cm.to_html())
    page.fill("#search", "1")
    assert texts(page, "#classes tbody th")[0] == "1"
    assert texts(page, "#confusions li")[:3] == ["0 → 1 7", "1 → 2 7", "10 → 11 57"]
    assert drawn_texts(page)[:3] == ["1", "0", "2"]


def test_sorting_goes_by_values_that_are_not_rounded(visit):
    page = visit(matrix([[90004, 9996, 0], [0, 90001, 9999], [9997, 0, 90003]], "abc").to_html())
    page.get_by_role("button", name="Recall").click()
    assert texts(page, "tbody th") == ["b", "c", "a"]


def test_on_a_small_screen_the_keyboard_keeps_the_matrix_in_view_with_its_numbers(visit):
    page = visit(banded(40).to_html(), 1366, 768)
    page.focus("#cluster")
    for key in ("Tab", *["Shift+ArrowDown"] * 4):
        page.keyboard.press(key)
    for part in ("canvas", "#cursor", "#readout"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert drawn_texts(page).count("90") == 40
    assert drawn_texts(page, "dispatchEvent(new Event('beforeprint'))").count("7") == 39


def test_on_a_phone_names_are_whole_and_taps_and_pinches_zoom(visit):
    cm = banded(30, "a rather long name of the class number {}")
    page = visit(cm.to_html(), 360, 800, has_touch=True, is_mobile=True)
    assert (
        texts(page, "#key li")[:2] == [cm.labels[0], cm.labels[5]]
        or texts(page, "#key li") == cm.labels
    )
    page.locator("canvas").scroll_into_view_if_needed()
    box = page.locator("canvas").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.touchscreen.tap(x, y)
    expect(page.locator("#selected")).to_have_css("width", "32px")
    page.tap("#zoom-fit")
    expect(page.locator("#selected")).to_have_css("width", "10px")
    touch = page.context.new_cdp_session(page)
    for kind, reach in (("touchStart", 20), ("touchMove", 40), ("touchMove", 80)):
        fingers = [{"x": x + side * reach, "y": y, "id": side + 1} for side in (-1, 1)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    expect(page.locator("canvas")).to_have_class("zoomed")


def test_pointing_draws_no_cell_again(visit):
    page = visit(banded(300).to_html())
    page.evaluate("document.querySelector('canvas').getContext('2d').fillRect = null")
    box = page.locator("canvas").bounding_box()
    page.mouse.move(box["x"] + box["width"] - 10, box["y"] + box["height"] - 10, steps=5)
    expect(page.locator("#readout")).to_contain_text("predicted correctly")
    page.evaluate("new Promise(requestAnimationFrame)")


def test_a_confusion_that_only_the_baseline_has_is_a_change(visit):
    now, before = matrix([[9, 0], [1, 8]]), matrix([[6, 3], [0, 9]])
    page = visit(now.to_html(baseline=before))
    page.check("#change")
    assert texts(page, "#confusions li") == [f"a → b {MINUS}3", "b → a +1"]


def test_of_the_cells_at_one_pixel_the_largest_is_drawn(visit):
    def colours_drawn(preds, targets):
        cm = ConfusionMatrix(5000, store="sparse")
        cm.update(preds, targets)
        return visit(cm.to_html()).evaluate(
            """() => {
                const [seen, pen] = [[], document.querySelector("canvas").getContext("2d")];
                pen.fillRect = () => seen.push(pen.fillStyle);
                dispatchEvent(new Event("afterprint"));
                return seen;
            }"""
        )

    [strongest] = colours_drawn([1] * 9, [2] * 9)
    faint, last = colours_drawn([0, 2, 4000, *[1] * 9], [1, 1, 1, *[2] * 9])
    assert faint != last == strongest
