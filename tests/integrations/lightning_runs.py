"""The manual's Lightning recipe, in one process or as one rank of several."""

import lightning
import numpy as np
import pytest
import sklearn.metrics as sk
import torch

from tests import manual

_RNG = np.random.default_rng(0)
TARGETS = _RNG.integers(10, size=203)
LOGITS = (_RNG.normal(size=(203, 10)) + 2 * np.eye(10)[TARGETS]).astype(np.float32)
DATASET = torch.utils.data.TensorDataset(torch.tensor(LOGITS), torch.tensor(TARGETS))
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def classifier(page="recipes"):
    """It predicts its input, and learns nothing."""

    class Copying(torch.nn.Linear):
        def forward(self, x):
            return x + 0 * super().forward(x)

    return manual.run_section(page, "Lightning", {})["Classifier"](Copying(10, 10), DATASET)


def trainer(ranks, **options):
    if ranks > 1:
        options |= {"devices": ranks, "strategy": "ddp"}
    options.setdefault("enable_checkpointing", "callbacks" in options)
    return lightning.Trainer(accelerator="cpu", **QUIET, **options)


def check_validation(ranks):
    module, scores = classifier(), torch.tensor(LOGITS).double().softmax(1)
    for _ in range(2):
        [logged] = trainer(ranks).validate(module, verbose=False)
        auc = sk.roc_auc_score(TARGETS, scores, multi_class="ovr")
        assert logged.pop("val/roc_auc") == pytest.approx(auc, abs=1e-3)
        assert logged == pytest.approx(
            {
                "val/accuracy": sk.accuracy_score(TARGETS, LOGITS.argmax(1)),
                "val/f1": sk.f1_score(TARGETS, LOGITS.argmax(1), average="macro"),
                "val/top_5_accuracy": sk.top_k_accuracy_score(TARGETS, LOGITS, k=5),
            }
        )


class Resumable:
    """Four batches on each rank. It goes on where a checkpoint left it."""

    def __init__(self, rank, ranks):
        self.parts, self.done = np.array_split(np.arange(203), 4 * ranks)[rank::ranks], 0

    def __len__(self):
        return 4

    def __iter__(self):
        self.done %= 4
        while self.done < 4:
            self.done += 1
            yield DATASET[self.parts[self.done - 1]]

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.done = state["done"]


class Epochs(lightning.Callback):
    def __init__(self):
        self.seen = []

    def on_train_epoch_end(self, trainer, module):
        total = module.train_metrics["f1"].all_reduce().total
        self.seen.append((total, float(trainer.callback_metrics["train/f1_epoch"])))


def check_resumes(rank, ranks, folder):
    from lightning.pytorch.callbacks import ModelCheckpoint

    def fit(callbacks, epochs, **given):
        seen = Epochs()
        options = {"max_epochs": epochs, "limit_val_batches": 0, "callbacks": [seen, *callbacks]}
        run = trainer(ranks, enable_checkpointing=bool(callbacks), **options)
        run.fit(classifier(), Resumable(rank, ranks), **given)
        return seen.seen

    whole = (203, pytest.approx(sk.f1_score(TARGETS, LOGITS.argmax(1), average="macro")))
    saving = [
        ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1),
        ModelCheckpoint(folder, "{epoch}", save_on_train_epoch_end=True, save_top_k=-1),
    ]
    assert fit(saving, 1) == [whole]
    for name, epochs in {"step=1": 2, "step=2": 2, "step=4": 1, "epoch=0": 1}.items():
        assert fit([], 2, ckpt_path=folder / f"{name}.ckpt") == [whole] * epochs, name
