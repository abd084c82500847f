import pickle

import pytest
import sklearn.metrics as sk
import torch
import torchmetrics

from cmcore import ConfusionMatrix
from cmcore.integrations.torchmetrics import as_torchmetrics
from tests.integrations import lightning_runs
from tests.integrations.lightning_runs import DATASET, LOGITS, TARGETS

BATCHES = [DATASET[:20], DATASET[20:]]
F1 = sk.f1_score(TARGETS, LOGITS.argmax(1), average="macro")
ACCURACY = sk.accuracy_score(TARGETS, LOGITS.argmax(1))


def collection(**options):
    return as_torchmetrics(ConfusionMatrix(10), ["accuracy", "f1"], **options)


def floats(figures):
    return pytest.approx({key: float(x) for key, x in figures.items()})


@pytest.mark.parametrize("way", ["update", "__call__"])
def test_members_count_a_batch_once_in_any_collection(way):
    def peer():
        return torchmetrics.classification.MulticlassF1Score(10)

    extended = collection()
    extended.add_metrics({"MulticlassF1Score": peer()})
    for mixed in (extended, torchmetrics.MetricCollection([collection(), peer()])):
        for batch in BATCHES:
            getattr(mixed, way)(*batch)
        assert mixed["f1"].cm.total == 203
        assert floats(mixed.compute()) == {"accuracy": ACCURACY, "f1": F1, "MulticlassF1Score": F1}


def test_a_call_gives_a_dict_of_the_batchs_figures():
    metrics = collection(prefix="a/")
    metrics(*BATCHES[1])
    figures = metrics(*BATCHES[0])
    assert isinstance(figures, dict)
    assert float(figures["a/accuracy"]) == (LOGITS.argmax(1) == TARGETS)[:20].mean()
    assert pickle.loads(pickle.dumps(figures)) == figures


def test_clones_and_pickles_have_their_own_counts():
    metrics = collection(prefix="train/")
    metrics.update(*BATCHES[0])
    for other in (metrics.clone(prefix="val/"), pickle.loads(pickle.dumps(metrics))):
        other.update(*BATCHES[1])
        assert float(other.compute()[f"{other.prefix}f1"]) == pytest.approx(F1)
    assert metrics["f1"].cm.total == 20


def test_members_can_be_used_one_by_one():
    accuracy, f1 = collection().values()
    for _ in range(2):
        for batch in BATCHES:
            accuracy(*batch)
            f1(*batch)
        for member, expected in ((accuracy, ACCURACY), (f1, F1)):
            assert float(member.compute()) == pytest.approx(expected)
            member.reset()
    for batch in [*BATCHES, *BATCHES]:
        accuracy.update(*batch)
    assert (f1.cm.total, float(f1.compute())) == (406, pytest.approx(F1))
    with pytest.raises(ValueError, match="another batch"):
        f1.update(*BATCHES[0])


def test_each_class_and_further_operands():
    metrics = as_torchmetrics(ConfusionMatrix(labels=["cat", "dog"]), "recall", average=None)
    metrics.update(preds=[0, 0, 1], target=[0, 1, 1], mask=[True, True, False])
    assert floats(metrics.compute()) == {"recall/cat": 1, "recall/dog": 0}


def test_checkpoints_hold_the_counts_once_and_only_on_request():
    from torch.distributed.checkpoint.state_dict import get_model_state_dict

    metrics, resumed = collection(), collection(persistent=True)
    metrics.update(*BATCHES[0])
    assert not metrics.state_dict()
    metrics.persistent(True)
    assert list(get_model_state_dict(torch.nn.ModuleDict({"m": metrics}))) == ["m.accuracy.cm"]
    resumed.load_state_dict(metrics.half().state_dict())
    resumed.update(*BATCHES[1])
    assert floats(resumed.compute()) == {"accuracy": ACCURACY, "f1": F1}


def test_lightning_logs_the_epochs_figures():
    lightning_runs.check_validation(1)


@pytest.mark.parametrize("line", ["member", "result of a call"])
def test_lightnings_other_natural_lines(line):
    module = lightning_runs.classifier()

    def validation_step(batch, batch_idx):
        if line == "member":
            module.val_metrics["f1"](*batch)
            module.log("val/f1", module.val_metrics["f1"])
        else:
            module.log_dict(module.val_metrics(*batch))

    module.validation_step = validation_step
    for _ in range(2):
        [logged] = lightning_runs.trainer(1).validate(module, verbose=False)
        assert logged["val/f1"] == pytest.approx(F1)
        assert module.val_metrics["f1"].cm.total == 0


def test_lightning_resumes_at_any_step(tmp_path):
    lightning_runs.check_resumes(0, 1, tmp_path)
