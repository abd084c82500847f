"""From a real model's scores to a threshold, on scikit-learn's breast cancer data."""

from pathlib import Path

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cmcore

LABELS = ["benign", "malignant"]
COSTS = {"fp": 1, "fn": 5}  # a missed tumour is as bad as five false alarms


def main() -> None:
    features, is_benign = load_breast_cancer(return_X_y=True)
    # With only size, texture and smoothness, the model makes enough errors to need a decision.
    train_x, test_x, train_y, test_y = train_test_split(
        features[:, [0, 1, 4]], 1 - is_benign, test_size=0.4, random_state=0, stratify=is_benign
    )
    model = make_pipeline(StandardScaler(), LogisticRegression())

    # Choose the threshold on held-out scores of the training samples.
    scores = cross_val_predict(model, train_x, train_y, method="predict_proba")[:, 1]
    choosing = cmcore.ThresholdSweep.from_data(scores=scores, targets=train_y, labels=LABELS)
    threshold = choosing.best_threshold("expected_cost", costs=COSTS)

    # Judge it on samples that had no part in the choice.
    scores = model.fit(train_x, train_y).predict_proba(test_x)[:, 1]
    sweep = cmcore.ThresholdSweep.from_data(scores=scores, targets=test_y, labels=LABELS)
    sweep.summary(["roc_auc", "average_precision", "brier"], intervals=True)
    sweep.at(threshold).summary(intervals=True)

    folder = Path("out")
    folder.mkdir(exist_ok=True)
    sweep.plot_roc(path=folder / "roc.png", threshold=threshold)
    sweep.plot_thresholds(path=folder / "thresholds.png", threshold=float(threshold))
    sweep.plot_calibration(path=folder / "calibration.png", bins=5)
    print(f"The plots are in {folder}")


if __name__ == "__main__":
    main()
