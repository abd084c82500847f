import io
import itertools
import warnings

import matplotlib
import numpy as np
import pytest
from matplotlib import font_manager, pyplot
from matplotlib.colors import LogNorm

import cmcore
from cmcore import ConfusionMatrix, ThresholdSweep
from tests import oracle


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def counted(classes, name="c{}"):
    cm = ConfusionMatrix(labels=[name.format(number) for number in range(classes)])
    cm.update(*oracle.labels(classes * 300, classes))
    return cm


def cell_texts(ax):
    """{(row, column): Text}"""
    return {text.get_position()[::-1]: text for text in ax.texts if text.get_visible()}


def names(labels):
    return [label.get_text() for label in labels]


def test_default_picture(pets):
    ax = pets.plot()
    assert (ax.get_title(), ax.get_xlabel(), ax.get_ylabel()) == (
        "Confusion matrix",
        "True Labels",
        "Predicted Labels",
    )
    assert names(ax.get_xticklabels()) == names(ax.get_yticklabels()) == pets.labels
    assert {label.get_rotation() for label in ax.get_xticklabels()} == {45}
    [image], cells = ax.images, cell_texts(ax)
    assert (image.get_cmap().name, image.colorbar is not None) == ("Blues", True)
    assert np.array_equal(image.get_array(), pets.to_numpy())
    assert {place: cell.get_text() for place, cell in cells.items()} == {
        place: str(count) for place, count in np.ndenumerate(pets.to_numpy())
    }
    assert (cells[2, 2].get_color(), cells[0, 1].get_color()) == ("white", "black")


def test_rows_turn_the_picture(pets):
    ax = pets.copy(rows="true").plot(margins=True)
    assert (ax.get_ylabel(), cell_texts(ax)[0, 2].get_text()) == ("True Labels", "5")
    assert (names(ax.get_xticklabels())[-1], cell_texts(ax)[0, 4].get_text()) == ("Recall", "55.6%")


def test_values_margins_colours_and_scale(pets):
    ax = pets.plot(values="both", normalize="pred", margins=True, cmap="viridis", log=True)
    cells = {place: cell.get_text() for place, cell in cell_texts(ax).items()}
    assert cells[0, 0] == "10\n76.9%"
    assert [cells[0, 3], cells[0, 4], cells[3, 0], cells[4, 0]] == ["13", "76.9%", "18", "55.6%"]
    assert isinstance(ax.images[0].norm, LogNorm)
    assert (cell_texts(ax)[0, 0].get_color(), cell_texts(ax)[0, 1].get_color()) == (
        "black",
        "white",
    )


def test_large_counts_and_extreme_shares():
    cm = ConfusionMatrix.from_matrix([[1_234_567, 999_999], [7, 0]], rows="pred")
    assert names(cm.plot().texts) == ["1.2M", "1M", "7", "0"]
    assert names(cm.plot(values="share").texts) == [">99.9%", "100%", "<0.1%", "0%"]


def assert_tidy(ax):
    figure = ax.figure
    figure.canvas.draw()
    page, drawn = figure.bbox_inches.padded(0.01), figure.get_tightbbox()
    assert page.contains(drawn.x0, drawn.y0)
    assert page.contains(drawn.x1, drawn.y1)
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
    # Names turned by 45° clear each other if their spacing across the slant holds a line.
    first, second = ax.transData.transform([(x, 0) for x in ax.get_xticks()[:2]])[:, 0]
    assert (second - first) / 2**0.5 >= ax.get_xticklabels()[0].get_size() * figure.dpi / 72
    cell = abs(np.diff(ax.transData.transform([(0, 0), (1, 1)]), axis=0)).min()
    for shown in cell_texts(ax).values():
        assert max(shown.get_window_extent().size) <= cell
        assert shown.get_size() >= 5


@pytest.mark.parametrize("classes", [2, 10, 30, 100, 1000])
@pytest.mark.parametrize("name", ["{}", "a very long name of a class, number {:04}"])
def test_nothing_overlaps_or_is_cut_off(classes, name):
    ax = counted(classes, name).plot()
    assert_tidy(ax)
    assert len(ax.texts) == (classes**2 if classes <= 30 else 0)
    assert len(ax.get_xticks()) == (classes if classes <= 100 else 10)


@pytest.mark.parametrize(("classes", "has_text"), [(4, True), (30, False)])
def test_drawing_on_given_axes(classes, has_text):
    figure, axes = pyplot.subplots(1, 2, figsize=(9, 4), layout="constrained")
    for ax in axes:
        assert counted(classes).plot(ax, values="both") is ax
    assert_tidy(axes[0])
    assert bool(cell_texts(axes[0])) == has_text
    assert pyplot.get_fignums() == [figure.number]


def test_lone_given_axes_make_room_for_the_names():
    for draw in ("plot", "plot_errors"):
        figure, ax = pyplot.subplots()
        getattr(counted(10, "golden retriever {}"), draw)(ax=ax)
        assert min(figure.get_tightbbox().min) >= 0


def test_top_and_cluster():
    counts = np.eye(8, dtype=int) * 50
    for a, b, errors in ((0, 7, 30), (2, 5, 20), (7, 3, 9)):
        counts[a, b] = errors
    cm = ConfusionMatrix.from_matrix(counts, rows="true")
    top = cm.plot(top=4)
    assert names(top.get_yticklabels()) == ["0", "2", "5", "7"]
    assert cell_texts(top)[0, 3].get_text() == "30"
    order = names(cm.plot(order="cluster").get_xticklabels())
    assert [abs(order.index(a) - order.index(b)) for a, b in ("07", "25", "73")] == [1, 1, 1]


def test_errors_and_difference(pets):
    ax = pets.plot_errors(2)
    assert names(ax.get_yticklabels()) == ["dog → pig", "cat → pig"]
    assert [bar.get_width() for bar in ax.patches] == [6, 5]
    better = ConfusionMatrix.from_matrix(np.diag([18, 22, 26]), rows="true", labels=pets.labels)
    cells = cell_texts(cmcore.plot_difference(pets, better))
    assert (cells[0, 0].get_text(), cells[2, 0].get_text()) == ("+8", "\N{MINUS SIGN}5")
    with pytest.raises(ValueError, match="different classes"):
        cmcore.plot_difference(pets, ConfusionMatrix(3))
    assert names(better.plot_errors().texts) == ["No errors"]


def test_curves():
    sweep = ThresholdSweep(21)
    sweep.update([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1])
    roc, precision = sweep.plot_roc(), sweep.plot_precision_recall()
    assert np.trapezoid(*roc.lines[0].get_data()[::-1]) == 0.75
    assert names(roc.get_legend().get_texts()) == ["AUC 0.750"]
    assert names(precision.get_legend().get_texts()) == ["AP 0.833"]


def test_curves_mark_a_threshold_and_show_chance_and_groups():
    scores, targets = [0.1, 0.4, 0.35, 0.8, 0.7, 0.2], [0, 0, 1, 1, 0, 1]
    sweep = ThresholdSweep.from_data(scores=scores, targets=targets, group=["$a$"] * 4 + ["_b"] * 2)
    roc = sweep.plot_roc(threshold=0.3, by_group=True)
    assert names(roc.get_legend().get_texts()) == ["$a$ (AUC 0.750)", "_b (AUC 0.000)"]
    assert [x.get_xydata().tolist() for x in roc.lines[-2:]] == [[[0.5, 1]], [[1, 0]]]
    _, chance, mark = sweep.group("$a$").plot_precision_recall(threshold=0.3).lines
    assert (list(chance.get_ydata()), mark.get_xydata().tolist()) == ([0.5, 0.5], [[1, 2 / 3]])
    recall, cut = sweep.plot_thresholds(["recall"], threshold=0.3).lines
    assert recall.get_xydata().T.tolist() == [sweep.thresholds.tolist(), sweep.recall().tolist()]
    assert cut.get_xdata()[0] == 0.3
    curve = sweep.plot_calibration(bins=2).lines[0].get_xydata()
    assert curve == pytest.approx(np.array([[0.2625, 0.5], [0.75, 0.5]]))


def test_long_curves_are_thinned_and_classes_can_be_picked():
    rng = np.random.default_rng(0)
    targets = rng.integers(3, size=30_000)
    sweep = ThresholdSweep.from_data(
        scores=rng.normal(np.eye(3)[targets]), targets=targets, score_type="raw"
    )
    across, up = sweep.plot_roc().lines[1].get_data()
    assert across.size < 25_000
    assert np.trapezoid(up, across) == pytest.approx(sweep.roc_auc()[1], abs=1e-5)
    for label, f1 in ((2, sweep.f1()[:, 2]), (None, sweep.f1(average="macro"))):
        line = sweep.plot_thresholds("f1", label=label).lines[0]
        assert line.get_ydata().max() == pytest.approx(f1.max(), abs=1e-3)


def test_saving_in_a_loop_leaves_nothing_behind(pets, tmp_path):
    settings = dict(matplotlib.rcParams)
    for suffix, start in (("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xm")):
        for draw in (pets.plot, pets.plot_errors, ConfusionMatrix(2).plot):
            draw(path=tmp_path / f"picture.{suffix}")
            assert (tmp_path / f"picture.{suffix}").read_bytes()[:4] == start
    assert pyplot.get_fignums() == []
    assert dict(matplotlib.rcParams) == settings


def test_names_stay_text(tmp_path):
    labels = ["$5-$10", "50%_x", r"$\nope$"]
    cm = ConfusionMatrix.from_matrix(np.ones((3, 3)), rows="pred", labels=labels)
    for draw in (cm.plot, cm.plot_errors):
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            draw(path=tmp_path / "picture.svg")
        assert all(label in (tmp_path / "picture.svg").read_text() for label in labels)


CJK = ConfusionMatrix(labels=["猫", "いぬ", "돼지"])


@pytest.mark.needs("fonts")
def test_cjk_names_find_their_font():
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # matplotlib warns of each glyph that it lacks
        ax = CJK.plot(path=io.BytesIO())
    assert names(ax.get_xticklabels()) == CJK.labels
    assert "Noto Sans CJK JP" in ax.get_xticklabels()[0].get_fontfamily()


def test_without_a_cjk_font_there_is_a_warning(monkeypatch):
    bundled = [font for font in font_manager.fontManager.ttflist if "DejaVu" in font.name]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    with pytest.warns(UserWarning, match="missing from font"):
        CJK.plot(path=io.BytesIO())


def test_errors_show_among_hundreds_of_classes():
    counts = np.eye(500, dtype=int) * 1000
    counts[7, 400], counts[300, 2] = 9, 4
    cm = ConfusionMatrix.from_matrix(counts, rows="true")
    for ax, places in (
        (cm.plot(), [[400, 7], [2, 300]]),
        (cm.copy(rows="pred").plot(), [[7, 400], [300, 2]]),
    ):
        assert (ax.images[0].get_clim(), ax.collections[0].get_offsets().tolist()) == (
            (0, 9),
            places,
        )
        assert names(ax.get_legend().get_texts())[1:] == ["1. 7 → 400: 9", "2. 300 → 2: 4"]


def test_zeros_recede_and_undefined_rates_are_dashes():
    cm = ConfusionMatrix.from_matrix([[3, 0], [1, 0]], rows="pred")
    cells = cell_texts(cm.plot(margins=True, normalize="true"))
    assert cells[1, 1].get_alpha() < 0.5
    assert cells[1, 0].get_alpha() is None
    places = [(0, 1), (3, 1), (1, 3), (2, 2), (3, 3)]
    assert [cells[place].get_text() for place in places] == ["\N{EN DASH}"] * 2 + [
        "0%",
        "4",
        "75.0%",
    ]


def test_a_difference_is_coloured_by_better_and_worse():
    labels = [f"a very long name of a class, as taxonomies have them, number {i}" for i in range(2)]
    a, b = (
        ConfusionMatrix.from_matrix(x, rows="pred", labels=labels)
        for x in ([[5, 4], [1, 5]], [[3, 1], [3, 8]])
    )
    ax = cmcore.plot_difference(a, b, vmax=9, title="$5")
    assert (ax.images[0].get_array().tolist(), ax.images[0].get_clim()) == (
        [[-2, 3], [-2, 3]],
        (-9, 9),
    )
    assert (names(ax.texts)[1:3], ax.get_title()) == (["\N{MINUS SIGN}3", "+2"], "$5")
    assert np.prod(ax.get_position().size) > 1 / 3
    assert_tidy(ax)


def test_title_vmax_and_later_limits(pets):
    ax = pets.plot(title=r"$\nope$", vmax=6, log=True)
    assert (ax.get_title(), ax.images[0].get_clim()[1]) == (r"$\nope$", 6)
    assert cell_texts(ax)[2, 2].get_color() == "white"
    ax.images[0].set_clim(1, 10**6)
    assert cell_texts(ax)[2, 2].get_color() == "black"
    ax.figure.canvas.draw()
    with pytest.raises(ValueError, match="vmax"):
        pets.plot(vmax=0)


def test_two_sweeps_keep_both_entries():
    ax = None
    for label, scores in (("_old", [0.1, 0.4, 0.35, 0.8]), ("new", [0.1, 0.2, 0.7, 0.8])):
        ax = ThresholdSweep.from_data(scores=scores, targets=[0, 0, 1, 1]).plot_roc(
            ax, label=label, title=None if ax else "Ours"
        )
    assert names(ax.get_legend().get_texts()) == ["_old (AUC 0.750)", "new (AUC 1.000)"]
    assert (ax.get_title(), len(ax.lines)) == ("Ours", 3)


def test_stray_spaces_show():
    ax = ConfusionMatrix(labels=["a b", "a b ", "a  b"]).plot()
    assert names(ax.get_yticklabels()) == ["a b", "a b␣", "a␣␣b"]


def test_the_background_cell_is_blank():
    cm = cmcore.SpanConfusionMatrix(["PER"])
    cm.update([["B-PER", "O"]], [["O", "B-PER"]])
    assert names(cm.plot().texts) == ["0", "1", "1", ""]
    assert names(cmcore.plot_difference(cm, cm + cm).texts) == ["0", "+1", "+1", ""]


def test_multilabel_pictures():
    scores, tags = (
        [[0.9, 0.9, 0.1], [0.9, 0.1, 0.1], [0.1, 0.9, 0.9]],
        [[1, 0, 0], [1, 1, 0], [1, 0, 1]],
    )
    cm = cmcore.MultilabelConfusionMatrix(labels=["sea", "sky", "sun"], threshold=0.5)
    cm.update(scores, tags)
    ax = cm.plot(top=2)
    assert (names(ax.get_yticklabels()), names(ax.texts)) == (
        ["sky", "sea"],
        ["0 / 1 / 2", "2 / 1 / 0", "Threshold: 0.5."],
    )
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(
        np.array([0, 2, 1, 1, 2, 0]) / 3
    )
    sweep = ThresholdSweep.from_data(scores=scores, targets=tags, multilabel=True, labels=cm.labels)
    assert names(sweep.plot_roc().get_legend().get_texts()) == [
        "sky (AUC 0.000)",
        "sun (AUC 1.000)",
    ]


def test_to_image(pets, tmp_path):
    image = pets.to_image(margins=True)
    pets.plot(margins=True, path=tmp_path / "a.png")
    assert (image.dtype, pyplot.get_fignums()) == (np.uint8, [])
    assert np.array_equal(image, (pyplot.imread(tmp_path / "a.png")[..., :3] * 255).round())
