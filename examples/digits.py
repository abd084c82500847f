"""Trains a small classifier on scikit-learn's digits, and evaluates it a batch at a time."""

from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import cmcore

BATCH = 64


def evaluate() -> cmcore.ConfusionMatrix:
    images, digits = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(
        images / 16, digits, test_size=0.5, shuffle=False
    )
    model = LogisticRegression(max_iter=1000).fit(train_x, train_y)

    cm = cmcore.ConfusionMatrix(10)
    for start in range(0, len(test_x), BATCH):
        batch = slice(start, start + BATCH)
        cm.update(model.predict_proba(test_x[batch]), test_y[batch])
    return cm


def main() -> None:
    cm = evaluate()
    cm.summary()
    path = Path("out/digits.png")
    path.parent.mkdir(exist_ok=True)
    cm.plot(path=path)
    print(f"The plot is in {path}")


if __name__ == "__main__":
    main()
