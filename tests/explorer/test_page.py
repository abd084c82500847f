import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from cmcore import BoxConfusionMatrix, ConfusionMatrix
from cmcore._core import limits
from cmcore._display.explorer import examples
from tests import oracle


def data_of(html):
    return json.loads(re.search(r'"application/json">(.*?)</script>', html)[1])


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def picture(page):
    return page.evaluate(
        """() => new Promise((done) => requestAnimationFrame(() =>
        done(document.querySelector("canvas").toDataURL())))"""
    )


def colour_at(page, x, y):
    """At shares of the canvas, from its bottom right corner, where the square ends."""
    return page.evaluate(
        """([x, y]) => {
            const c = document.querySelector("canvas");
            const pen = new OffscreenCanvas(1, 1).getContext("2d");
            pen.drawImage(c, Math.round(c.width * (x - 1)), Math.round(c.width * y - c.height));
            return [...pen.getImageData(0, 0, 1, 1).data];
        }""",
        [x, y],
    )


def test_figures_and_the_table(visit, pets):
    page = visit(pets.to_html())
    assert texts(page, "dd")[::2] == ["0.682", f"{pets.f1(average='macro'):.3f}", "66"]
    assert texts(page, "#confusions li")[:2] == ["dog → pig 6", "cat → pig 5"]
    assert texts(page, "#classes tbody tr")[0] == "cat 0.769 0.556 0.645 18"
    for order in (["pig", "dog", "cat"], ["cat", "dog", "pig"]):
        page.get_by_role("button", name="Precision").click()
        assert texts(page, "tbody th") == order
    assert texts(page, "[aria-sort=descending]") == ["Precision"]
    assert not page.is_visible("#group")


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("pred", "5 samples of “cat” predicted as “pig”: 27.8% of the true class"),
        ("true", "2 samples of “pig” predicted as “cat”"),
    ],
)
def test_pointer_and_keyboard_read_the_same_cell(visit, pets, rows, words):
    page = visit(pets.copy(rows=rows).to_html())
    page.focus("canvas")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#cell-text")).to_contain_text(words)
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#cell")).to_be_hidden()
    box = page.locator("canvas").bounding_box()
    page.hover("canvas", position={"x": 0.25 * box["width"], "y": box["height"] - 30})
    expect(page.locator("#readout")).to_contain_text(words)


def test_controls(visit, pets):
    page = visit(pets.to_html())
    red, _, blue, _ = colour_at(page, 0.05, 0.05)
    assert blue > red
    red, _, blue, _ = colour_at(page, 0.35, 0.05)
    assert red > blue
    seen = [picture(page)]
    for control in ("#log", "#hide", "#cluster"):
        page.check(control)
        seen.append(picture(page))
    page.select_option("#measure", "pred")
    assert len({*seen, picture(page)}) == 5
    assert colour_at(page, 0.05, 0.05)[3] == 0
    assert texts(page, "#confusions li")[0] == "dog → pig 19.4%"
    page.fill("#search", "CA")
    assert texts(page, "tbody th") == ["cat"]
    assert all("cat" in line for line in texts(page, "#confusions li"))
    page.fill("#search", "zebra")
    page.press("canvas", "ArrowDown")
    assert (texts(page, "tbody th"), texts(page, "#confusions li")) == ([], ["None"])


def test_groups_baseline_and_examples(visit):
    def model(preds):
        scores = np.eye(2)[preds] * [[0.6], [0.9], [0.7], [0.8]]
        return ConfusionMatrix.from_data(
            preds=scores, targets=[0, 0, 0, 1], group=list("nnss"), ids=list("abcd")
        )

    page = visit(
        model([1, 1, 1, 1]).to_html(
            baseline=model([0, 0, 1, 0]),
            preview=lambda name: np.eye(8) if name == "b" else name * 3,
        )
    )
    assert texts(page, "dd")[0] == "0.250\N{MINUS SIGN}0.250"
    page.click("#confusions button")
    assert texts(page, "#examples li") == [
        "b · score 0.9",
        "ccc c · score 0.7",
        "aaa a · score 0.6",
    ]
    expect(page.locator("#examples img")).to_have_js_property("naturalWidth", 8)
    page.check("#change")
    assert texts(page, "#confusions li") == ["0 → 1 +2", "1 → 0 \N{MINUS SIGN}1"]
    page.select_option("#group", label="s")
    assert (texts(page, "dd")[0], texts(page, "#examples bdi")) == ("0.500+0.500", ["c"])


def test_names_ids_and_previews_stay_text(visit):
    names = [
        "</script><script>alert(1)</script>",
        "<!--<script>",
        "<img src=x onerror=alert(1)>",
        "$title ${data} \\n",
        "__proto__",
    ]
    cm = ConfusionMatrix.from_data(
        preds=names, targets=[names[1]] * 5, ids=names, group=names, labels=names
    )
    page = visit(cm.to_html(preview=str, title=names[0]))
    assert (
        page.title(),
        texts(page, "#classes tbody th"),
        set(texts(page, "#group option")[1:]),
    ) == (
        names[0],
        names,
        set(names),
    )
    page.click("#confusions button")
    assert texts(page, "#examples li > *") == [names[0]] * 2
    odd = ConfusionMatrix(labels=["a ", "\ud800", "b\u202e"])
    assert data_of(odd.to_html())["names"][0] == "a\N{OPEN BOX}"
    assert len(texts(visit(odd.to_html()), "tbody th")) == 3


def test_twenty_thousand_classes(visit):
    cm = ConfusionMatrix(20_000, store="sparse")
    cm.update([*range(20_000), *[19_000] * 9], [*range(20_000), *[123] * 9])
    page = visit(cm.to_html())
    assert (texts(page, "tbody th")[:2], len(texts(page, "tbody th"))) == (["123", "19000"], 50)
    page.click("#more")
    assert len(texts(page, "tbody th")) == 200
    whole = picture(page)
    page.click("#zoom-in")
    assert picture(page) != whole
    page.click("#zoom-fit")
    assert picture(page) == whole
    page.click("#confusions button")
    page.press("canvas", "ArrowRight")
    expect(page.locator("#readout")).to_contain_text("0 samples of “124” predicted as “19000”")
    box = page.locator("canvas").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    before = page.inner_text("#readout")
    page.mouse.down()
    page.mouse.move(x - 200, y, steps=2)
    page.mouse.up()
    page.mouse.move(x, y)
    assert (page.inner_text("#readout") != before, page.inner_text("#cell-title")) == (
        True,
        "123 → 19000",
    )


def test_phone_dark_and_print(visit):
    cm = ConfusionMatrix.from_matrix(
        np.eye(19) + 1, rows="pred", labels=["x" * 60 + str(i) for i in range(19)]
    )
    page = visit(cm.to_html(baseline=cm), width=360, color_scheme="dark")
    page.click("#confusions button")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("body")).to_have_css("color", "rgb(232, 235, 240)")
    on_screen = picture(page)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("color", "rgb(26, 32, 41)")
    assert (page.is_visible("#controls"), picture(page) == on_screen) == (False, False)


def test_in_a_notebook_and_for_boxes(visit):
    cm = BoxConfusionMatrix(labels=['"cat"'])
    cm.update([{}], [{"boxes": [[0, 0, 1, 1]], "labels": [0]}])
    frame = visit(
        f'<meta charset="utf-8"><link rel="icon" href="data:,">{cm.to_html()._repr_html_()}'
    ).frame_locator("iframe")
    frame.locator("#confusions button").click()
    expect(frame.locator("#cell-text")).to_contain_text('1 box of “"cat"” missed')
    assert frame.locator("dt").all_inner_texts() == [
        "Precision",
        "Recall",
        "F1",
        "Macro F1",
        "True boxes",
    ]


def test_a_thousand_classes_stay_under_two_megabytes(tmp_path):
    rng, ids = (
        np.random.default_rng(0),
        [f"/data/imagenet/val/n01440764/{i:08}.JPEG" for i in range(50_000)],
    )
    cm = ConfusionMatrix(1000, keep_samples=True)
    cm.update(*rng.integers(1000, size=(2, 50_000)), ids=ids)
    html = cm.to_html(tmp_path / "a.html")
    assert (tmp_path / "a.html").read_text("utf-8") == html
    assert len(html.encode()) < 2e6
    assert "To stay small" in data_of(html)["notes"][0]


def test_limits(monkeypatch):
    preds, targets = oracle.labels(600, 3)
    cm = ConfusionMatrix.from_data(
        preds=preds, targets=targets, group=np.arange(600) % 4, keep_samples=True
    )
    monkeypatch.setattr(limits, "PAGE_GROUPS", 2)
    asked = []
    data = data_of(cm.to_html(preview=lambda i: asked.append(i) or "x" * 88, preview_bytes=1000))
    assert (len(asked), sum(map(bool, data["examples"]["preview"]))) == (11, 10)
    assert all(preds[i] != targets[i] for i in asked)
    assert [x["name"] for x in data["views"][1:]] == [
        str(g) for g in sorted(np.argsort(cm.accuracy(by_group=True))[:2])
    ]
    assert len(data["examples"]["id"]) <= 3 * 9 * examples.MOST_IN_A_CELL
    vast = ConfusionMatrix(10**6, store="sparse")
    vast.update([5, 999_999], [5, 7])
    assert data_of(vast.to_html())["names"] == ["5", "7", "999999"]
    monkeypatch.setattr(limits, "PAGE_CELLS", 8)
    for call, words in (
        (cm.to_html, "8 cells"),
        (ConfusionMatrix(2, store="classwise").to_html, "every cell"),
        (lambda: vast.to_html(preview=str), "keep_samples"),
        (lambda: vast.to_html(baseline=cm), "different classes"),
    ):
        with pytest.raises(ValueError, match=words):
            call()


def test_previews_of_every_kind(framework, tmp_path):
    red = np.zeros((200, 400, 3), np.uint8) + np.uint8([255, 0, 0])
    Image.fromarray(red).save(path := tmp_path / "red.png")
    kinds = [
        red,
        framework(red.transpose(2, 0, 1) / 255),
        red / 50 - 2,
        Image.fromarray(red).convert("P"),
        path,
        path.read_bytes(),
    ]
    cm = ConfusionMatrix.from_data(preds=[0] * 6, targets=[0] * 6, keep_samples=True)
    for preview in data_of(cm.to_html(preview=kinds))["examples"]["preview"]:
        image = Image.open(io.BytesIO(base64.b64decode(preview["image"].partition(",")[2])))
        assert image.size == (160, 80)
        assert image.getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=4)
    with pytest.raises(TypeError, match=r"(?s)a text or an image.*the id 0"):
        cm.to_html(preview=lambda _: [1, 2])
