import pytest

from cmcore import ConfusionMatrix


@pytest.fixture(params=["pred", "true"])
def cm(request, pets, framework):
    return pets.copy(rows=request.param).to(framework.name)


def test_most_confused(cm):
    worst, second = cm.most_confused(2)
    assert (worst.true, worst.predicted, worst.count) == ("dog", "pig", 6)
    assert second == ("cat", "pig", 5)
    assert len(cm.most_confused(100)) == 6


def test_collapse(cm, framework):
    merged = cm.collapse({"pet": ["cat", "dog"]})
    assert (merged.labels, merged.to_numpy("pred").tolist()) == (
        ["pet", "pig"],
        [[29, 6], [11, 20]],
    )
    assert framework.owns(merged.matrix)
    assert merged.rows == cm.rows


def test_one_vs_rest(cm):
    cat = cm.one_vs_rest("cat")
    assert (cat.labels, cat.to_numpy("pred").tolist()) == (["not cat", "cat"], [[45, 8], [3, 10]])


def test_operations_keep_groups_and_side_counts():
    cm = ConfusionMatrix(3, groups=2, ignore_index=9)
    cm.update([0, 1, 2, 0], [1, 1, 0, 9], group=[0, 1, 1, 0])
    merged, one = cm.collapse({"low": [0, 1]}), cm.one_vs_rest(1)
    assert merged.group(1).to_numpy().tolist() == [[1, 0], [1, 0]]
    assert one.group(0).to_numpy().tolist() == [[0, 1], [0, 0]]
    assert merged.ignored == one.ignored == 1


@pytest.mark.parametrize(
    ("merged", "message"),
    [
        ({"a": ["cat"], "b": ["cat"]}, "more than once"),
        ({"a": ["cow"]}, "no class 'cow'"),
        ({"a": []}, "no classes"),
        ({"pig": ["cat"]}, "does not include"),
    ],
)
def test_bad_collapse(pets, merged, message):
    with pytest.raises(ValueError, match=message):
        pets.collapse(merged)
