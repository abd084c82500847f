"""groups="auto", beyond what every kind is tested for."""

import pytest

from cmcore import ConfusionMatrix, InvalidLabelError


def test_the_order_of_batches_does_not_show():
    a, b = (ConfusionMatrix(2, groups="auto") for _ in range(2))
    batches = [([0], [1], "south"), ([1], [1], "north"), ([1, 0], [0, 0], ["east", "south"])]
    for cm, order in ((a, batches), (b, batches[::-1])):
        for preds, targets, group in order:
            cm.update(preds, targets, group=group)
    assert a.groups == b.groups == ["east", "north", "south"]
    assert a.state_dict() == b.state_dict()


def test_a_refused_batch_brings_no_group():
    cm = ConfusionMatrix(2, groups="auto")
    cm.update([0], [0], group=[7])
    with pytest.raises(InvalidLabelError, match="invalid target"):
        cm.update([0, 0], [0, 5], group=[8, 9])
    with pytest.raises(InvalidLabelError, match="neither a number nor a text"):
        cm.update([0, 0], [0, 0], group=[8, None])
    with pytest.raises(ValueError, match="needs group="):
        cm.update([0], [0])
    assert (cm.groups, cm.total) == ([7], 1)
    cm.reset()
    assert cm.groups == []


def test_a_number_and_its_text_are_one_group():
    cm = ConfusionMatrix(2, groups="auto")
    cm.update([0], [0], group=1)
    cm.update([0, 1], [0, 0], group=["1", "2"])
    assert cm.groups == [1, 2]
    assert cm.accuracy(by_group=True).tolist() == [1, 0]


@pytest.mark.torch
def test_groups_on_a_device_are_refused():
    import torch

    labels = torch.zeros(2, dtype=torch.int64, device="meta")
    with pytest.raises(ValueError, match="needs group= on the host"):
        ConfusionMatrix(2, groups="auto").update(labels, labels, group=labels)
