"""The page of a sweep, and that of multilabel counts."""

import numpy as np
import pytest
from playwright.sync_api import expect

from cmcore import MultilabelConfusionMatrix, ThresholdSweep
from tests.explorer.test_page import data_of, texts

RNG = np.random.default_rng(0)
TRUTH = RNG.random((3000, 3)) < 0.3
SCORES = 1 / (1 + np.exp(1 - RNG.normal(TRUTH)))
SITES = RNG.choice(["<b>north", "south"], 3000)


def figures(page):
    return dict(zip(texts(page, "dt"), texts(page, "dd"), strict=True))


def cells(page):
    return [int(x.replace(",", "")) for x in texts(page, "#four b")]


@pytest.mark.parametrize("rows", ["pred", "true"])
def test_everything_follows_the_slider(visit, rows):
    given = {"scores": SCORES[:, 0], "targets": TRUTH[:, 0], "group": SITES, "rows": rows}
    sweep = ThresholdSweep.from_data(**given, keep_samples=True)
    page, marks = visit(sweep.to_html(threshold=0.3, preview=lambda i: f"text {i}")), set()
    expect(page.locator("#cut")).to_have_value("0.3")
    for key in ("Shift", "PageUp", "End", "ArrowLeft", "Home"):
        page.press("#threshold", key)
        matrix = sweep.at(float(page.get_attribute("#threshold", "aria-valuetext")))
        assert cells(page) == matrix.to_numpy().ravel().tolist()
        assert figures(page)["Recall"] == f"{matrix.recall()[1]:.3f}"
        wanted = [x for x in np.argsort(-SCORES[:, 0]) if not TRUTH[x, 0]][: min(matrix.fp[1], 12)]
        assert texts(page, "#examples p") == [f"text {x}" for x in wanted]
        marks.add(page.get_attribute("#curves svg", "aria-label"))
    assert (len(marks), figures(page)["ROC AUC"]) == (5, f"{sweep.roc_auc():.3f}")
    page.fill("#threshold", "400")
    page.click("#groups bdi:text-is('<b>north')")
    page.click("#cell-fn")
    north = sweep.group("<b>north").at(float(page.get_attribute("#threshold", "aria-valuetext")))
    assert cells(page) == north.to_numpy().ravel().tolist()
    with page.expect_download() as download:
        page.click("#download")
    assert sorted(map(int, download.value.path().read_text().split())) == sorted(
        north.examples(true=1, predicted=0, n=None)
    )


def test_a_sweep_of_labels_starts_at_one_of_its_thresholds(visit):
    sweep = ThresholdSweep(labels=list("abc"), multilabel=True)
    sweep.update(SCORES, TRUTH)
    page = visit(sweep.to_html(), 360)
    tags = sweep.at(float(page.get_attribute("#threshold", "aria-valuetext")))
    page.click("#classes bdi:text-is('c')")
    assert cells(page) == tags.to_numpy()[2].ravel().tolist()
    assert (
        figures(page)["Average precision (macro)"]
        == f"{sweep.average_precision(average='macro'):.3f}"
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    with pytest.raises(ValueError, match="the nearest is"):
        sweep.to_html(threshold=float(SCORES[0, 0]))
    assert data_of(ThresholdSweep().to_html())["views"][0]["areas"] == [[None], [None]]


def test_multilabel_counts(visit):
    given = {
        "preds": SCORES,
        "targets": TRUTH,
        "threshold": 0.4,
        "labels": ["sea", "seal", "</script>"],
    }
    tags = MultilabelConfusionMatrix.from_data(**given, group=SITES, keep_samples=True)
    page = visit(tags.to_html())
    expected = tags.f1(average="micro"), tags.f1(average="macro"), tags.exact_match()
    assert [figures(page)[x] for x in ("Micro F1", "Macro F1", "Exact match")] == [
        f"{x:.3f}" for x in expected
    ]
    assert (page.inner_text("#settings"), page.is_visible("#slider")) == ("Threshold: 0.4.", False)
    assert texts(page, "#groups tbody th") == [
        tags.groups[x] for x in np.argsort(tags.f1(average="micro", by_group=True))
    ]
    page.fill("#search", "script")
    page.click("#classes tbody button")
    page.click("#cell-fn")
    assert cells(page) == tags.to_numpy()[2].ravel().tolist()
    assert texts(page, "#examples li") == list(
        map(str, tags.examples("</script>", true=True, predicted=False, n=12))
    )
