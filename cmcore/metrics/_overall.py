"""Metrics with one value for the whole matrix; for multilabel data, one for each label."""

from __future__ import annotations

from typing import Any

from cmcore._model.arrays import Array
from cmcore.metrics import _fractions as fractions
from cmcore.metrics._define import (
    DEFINITIONS,
    Average,
    Exclude,
    KappaWeights,
    define,
)
from cmcore.metrics._outcomes import Outcomes


@define(fractions.accuracy, by_class=False, proportion=True)
def accuracy(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """The share of samples that are predicted right.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(accuracy(outcomes).round(3))
    0.8
    """
    return DEFINITIONS["accuracy"].evaluate(outcomes, average, exclude, zero_division)


@define(fractions.error_rate, by_class=False, proportion=True, lower_is_better=True)
def error_rate(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """The share of samples that are predicted wrong: 1 - accuracy.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(error_rate(outcomes).round(3))
    0.2
    """
    return DEFINITIONS["error_rate"].evaluate(outcomes, average, exclude, zero_division)


@define(fractions.balanced_accuracy, by_class=False)
def balanced_accuracy(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """The mean recall of the classes that occur in the targets.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(balanced_accuracy(outcomes).round(3))
    0.8
    """
    return DEFINITIONS["balanced_accuracy"].evaluate(outcomes, average, exclude, zero_division)


@define(fractions.no_information_rate, "No-information rate", by_class=False, biased=True)
def no_information_rate(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """The accuracy of always predicting the most common class.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(no_information_rate(outcomes).round(3))
    0.667
    """
    return DEFINITIONS["no_information_rate"].evaluate(outcomes, average, exclude, zero_division)


@define(fractions.kappa, by_class=False, signed=True)
def kappa(
    outcomes: Outcomes,
    weights: KappaWeights = None,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Cohen's kappa: 1 - disagreement / the disagreement that the margins give by chance.

    With `weights`, a disagreement counts by the distance between the classes' positions, or by
    its square.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(kappa(outcomes).round(3))
    0.571
    """
    return DEFINITIONS["kappa"].evaluate(outcomes, average, exclude, zero_division, weights=weights)


@define(fractions.mcc, "MCC", by_class=False, signed=True)
def mcc(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Matthews' correlation between predictions and targets, each taken as one-hot vectors.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(mcc(outcomes).round(3))
    0.577
    """
    return DEFINITIONS["mcc"].evaluate(outcomes, average, exclude, zero_division)


@define(fractions.scott_pi, "Scott's pi", by_class=False, signed=True)
def scott_pi(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """1 - disagreement / Σ π(1 - π), where π is a class's share of both sides together.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(scott_pi(outcomes).round(3))
    0.569
    """
    return DEFINITIONS["scott_pi"].evaluate(outcomes, average, exclude, zero_division)


@define(fractions.gwet_ac1, "Gwet's AC1", by_class=False, signed=True)
def gwet_ac1(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """(accuracy - c) / (1 - c), where c = Σ π(1 - π) / (K - 1) and π is as in `scott_pi`.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(gwet_ac1(outcomes).round(3))
    0.627
    """
    return DEFINITIONS["gwet_ac1"].evaluate(outcomes, average, exclude, zero_division)


@define(fractions.krippendorff_alpha, "Krippendorff's alpha", by_class=False, signed=True)
def krippendorff_alpha(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Nominal alpha for two raters: `scott_pi` with its disagreement scaled by 1 - 1 / (2 N).

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(krippendorff_alpha(outcomes).round(3))
    0.584
    """
    return DEFINITIONS["krippendorff_alpha"].evaluate(outcomes, average, exclude, zero_division)


@define(fractions.cramers_v, "Cramér's V", by_class=False, needs_matrix=True, biased=True)
def cramers_v(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """√(χ² / (N (m - 1))), where m is the smaller number of non-empty rows or columns.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(cramers_v(outcomes).round(3))
    0.577
    """
    return DEFINITIONS["cramers_v"].evaluate(outcomes, average, exclude, zero_division)


@define(
    fractions.mutual_information, by_class=False, needs_matrix=True, unbounded=True, biased=True
)
def mutual_information(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Σ p log(p / (p_row · p_column)) over the cells' shares p, in nats.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(mutual_information(outcomes).round(3))
    0.173
    """
    return DEFINITIONS["mutual_information"].evaluate(outcomes, average, exclude, zero_division)


@define(fractions.adjusted_rand, "Adjusted Rand", by_class=False, needs_matrix=True, signed=True)
def adjusted_rand(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """How far both sides agree on which pairs of samples share a class, corrected for chance.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(adjusted_rand(outcomes).round(3))
    0.315
    """
    return DEFINITIONS["adjusted_rand"].evaluate(outcomes, average, exclude, zero_division)


@define(
    fractions.expected_cost,
    by_class=False,
    needs_matrix=True,
    lower_is_better=True,
    signed=True,
    unbounded=True,
)
def expected_cost(
    outcomes: Outcomes,
    costs: Any,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """The mean cost of a sample. `costs` is K x K, laid out like the matrix (see `rows`).

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(expected_cost(outcomes, [[0, 1], [5, 0]]).round(3))
    0.467
    """
    return DEFINITIONS["expected_cost"].evaluate(
        outcomes, average, exclude, zero_division, costs=costs
    )


@define(fractions.bennett_s, "Bennett's S", by_class=False, signed=True)
def bennett_s(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """(K · accuracy - 1) / (K - 1): agreement beyond guessing evenly among the K classes.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(bennett_s(outcomes).round(3))
    0.6
    """
    return DEFINITIONS["bennett_s"].evaluate(outcomes, average, exclude, zero_division)


@define(
    fractions.normalized_mutual_information,
    "Normalised mutual information",
    by_class=False,
    needs_matrix=True,
    biased=True,
)
def normalized_mutual_information(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Mutual information over the mean of the two sides' entropies.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(normalized_mutual_information(outcomes).round(3))
    0.264
    """
    return DEFINITIONS["normalized_mutual_information"].evaluate(
        outcomes, average, exclude, zero_division
    )


@define(fractions.quantity_disagreement, by_class=False, lower_is_better=True, biased=True)
def quantity_disagreement(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Σ abs(FP - FN) / 2 N: the part of the error that lies in the classes' totals.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(quantity_disagreement(outcomes).round(3))
    0.067
    """
    return DEFINITIONS["quantity_disagreement"].evaluate(outcomes, average, exclude, zero_division)


@define(fractions.allocation_disagreement, by_class=False, lower_is_better=True, biased=True)
def allocation_disagreement(
    outcomes: Outcomes,
    *,
    average: Average = None,
    exclude: Exclude = (),
    zero_division: float = 0.0,
) -> Array:
    """Σ min(FP, FN) / N: the part of the error that swapping predictions could mend.

    >>> outcomes = Outcomes.from_matrix(np.array([[8, 2], [1, 4]]), rows="true")
    >>> print(allocation_disagreement(outcomes).round(3))
    0.133
    """
    return DEFINITIONS["allocation_disagreement"].evaluate(
        outcomes, average, exclude, zero_division
    )
