"""Trains a small classifier on scikit-learn's digits, and evaluates it a batch at a time."""

from pathlib import Path
from typing import Any

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import cmcore

BATCH = 64


def evaluate() -> tuple[cmcore.ConfusionMatrix, Any]:
    """The counts, and the image of each id."""
    images, digits = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(
        images / 16, digits, test_size=0.5, shuffle=False
    )
    model = LogisticRegression(max_iter=1000).fit(train_x, train_y)

    cm = cmcore.ConfusionMatrix(10, keep_samples=True)
    for start in range(0, len(test_x), BATCH):
        batch = slice(start, start + BATCH)
        cm.update(model.predict_proba(test_x[batch]), test_y[batch])
    return cm, 1 - test_x.reshape(-1, 8, 8)


def main() -> None:
    cm, images = evaluate()
    cm.summary()
    folder = Path("out")
    folder.mkdir(exist_ok=True)
    cm.plot(path=folder / "digits.png")
    cm.to_html(folder / "digits.html", preview=images, title="Handwritten digits")
    print(f"The plot and the explorer are in {folder}")


if __name__ == "__main__":
    main()
