"""Draws the pictures of the manual into a folder: `python examples/gallery.py docs/images`."""

import sys
from pathlib import Path

import numpy as np

import cmcore
from cmcore import ConfusionMatrix

PETS = [[10, 1, 2], [3, 15, 4], [5, 6, 20]]
STREET = ["road", "building", "vegetation", "car", "sidewalk", "sky", "person", "bicycle"]


def simulated(
    names: list[str], sizes: list[float], errors: float, seed: int = 0
) -> ConfusionMatrix:
    """A made-up classifier, which mistakes classes mostly within hidden families of about five."""
    classes, rng = len(names), np.random.default_rng(seed)
    family = np.random.default_rng(0).permutation(classes) // 5
    mistakes = rng.exponential(size=(classes, classes)) ** 2
    mistakes *= np.where(family[:, None] == family, 1, 0.1 / classes) * (1 - np.eye(classes))
    wrong = errors * rng.uniform(0.3, 1.7, (classes, 1))
    shares = wrong * mistakes / mistakes.sum(1, keepdims=True) + (1 - wrong) * np.eye(classes)
    counts = rng.multinomial(np.array(sizes, np.int64), shares)
    return ConfusionMatrix.from_matrix(counts, rows="true", labels=names).copy(rows="pred")


def numbered(classes: int, size: int) -> ConfusionMatrix:
    return simulated([f"class {number}" for number in range(classes)], [size] * classes, 0.35)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pets = ConfusionMatrix.from_matrix(PETS, rows="pred", labels=["cat", "dog", "pig"])
    pets.plot(path=folder / "pets.png")
    pets.plot(path=folder / "margins.png", values="both", margins=True)
    pets_in_cjk = ConfusionMatrix.from_matrix(PETS, rows="pred", labels=["猫", "いぬ", "돼지"])
    pets_in_cjk.plot(path=folder / "cjk.png", normalize="true")

    pixels = list(np.geomspace(4e8, 3e5, len(STREET)))
    street = simulated(STREET, pixels, 0.15)
    street.plot(path=folder / "log.png", log=True, cmap="viridis")
    better = simulated(STREET, pixels, 0.08, seed=1)
    cmcore.plot_difference(street, better, path=folder / "difference.png", normalize="true")

    numbered(30, 200).plot(path=folder / "cluster.png", order="cluster")
    many = numbered(1000, 50)
    many.plot(path=folder / "thousand.png")
    many.plot(path=folder / "top.png", top=12, order="cluster")
    many.plot_errors(8, path=folder / "errors.png")

    rng = np.random.default_rng(0)
    targets = rng.integers(3, size=3000)
    odds = np.exp(rng.normal(np.eye(3)[targets] * [2.2, 1.2, 0.6]))
    sweep = cmcore.ThresholdSweep(labels=pets.labels)
    sweep.update(odds / odds.sum(1, keepdims=True), targets)
    sweep.plot_roc(path=folder / "roc.png", threshold=sweep.best_threshold("f1"))
    sweep.plot_precision_recall(path=folder / "precision-recall.png")

    is_fraud, is_abroad = rng.random((2, 6000)) < [[0.15], [0.4]]
    odds = np.exp(rng.normal(is_fraud * (2.2 - is_abroad) - 2.5, 1.2))
    sweep = cmcore.ThresholdSweep.from_data(
        scores=odds / (1 + odds),
        targets=is_fraud,
        labels=["legit", "fraud"],
        group=np.where(is_abroad, "abroad", "home"),
    )
    sweep.plot_thresholds(path=folder / "thresholds.png", threshold=float(sweep.best_threshold()))
    sweep.plot_calibration(path=folder / "calibration.png", bins=8, by_group=True)

    site, age = rng.choice(["north", "south", "west"], 4000), rng.integers(18, 90, 4000)
    is_right = rng.random(4000) > 0.1 + 0.2 * (site == "north") * (age >= 70)
    people = {"site": site, "age": age, "truth": age % 2, "guess": (age + ~is_right) % 2}
    cmcore.slices(people, "guess", "truth", ["site", "age"]).plot(path=folder / "slices.png")

    tags = rng.random((3000, len(STREET))) < np.geomspace(0.6, 0.03, len(STREET))
    found = cmcore.MultilabelConfusionMatrix(labels=STREET, threshold=1.8)
    found.update(rng.normal(tags * np.linspace(4, 2, len(STREET))), tags)
    found.plot(path=folder / "multilabel.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
