"""Every metric, as a function of `Outcomes`, written once for any array library.

Metrics by class take these options:

- `average`: None (a value for each class), "micro" (from pooled counts), "macro", "weighted" (by
  support) or "binary" (the positive one of two). Averages leave out classes that are in
  neither targets nor predictions.
- `exclude`: values or names of classes to leave out of averages. Their samples stay.
- `zero_division`: what 0/0 gives. By default it is 0 where higher is better, and NaN where lower
  is. Averages skip NaN.

Overall metrics take `zero_division`. On multilabel data they have a value for each label, and
take all three.

>>> outcomes = Outcomes.from_matrix(np.array([[10, 1, 2], [3, 15, 4], [5, 6, 20]]), rows="pred")
>>> print(recall(outcomes, average="macro", exclude=[0]).round(3))
0.726
"""

from cmcore.metrics._by_class import (
    diagnostic_odds_ratio,
    dice,
    f1,
    false_omission_rate,
    fbeta,
    fdr,
    fnr,
    fowlkes_mallows,
    fpr,
    g_mean,
    informedness,
    iou,
    markedness,
    negative_likelihood_ratio,
    npv,
    one_vs_rest_mcc,
    positive_likelihood_ratio,
    ppv,
    precision,
    prevalence,
    recall,
    selection_rate,
    sensitivity,
    specificity,
)
from cmcore.metrics._outcomes import Outcomes
from cmcore.metrics._overall import (
    accuracy,
    adjusted_rand,
    allocation_disagreement,
    balanced_accuracy,
    bennett_s,
    cramers_v,
    error_rate,
    expected_cost,
    gwet_ac1,
    kappa,
    krippendorff_alpha,
    mcc,
    mutual_information,
    no_information_rate,
    normalized_mutual_information,
    quantity_disagreement,
    scott_pi,
)

__all__ = [
    "Outcomes",
    "accuracy",
    "adjusted_rand",
    "allocation_disagreement",
    "balanced_accuracy",
    "bennett_s",
    "cramers_v",
    "diagnostic_odds_ratio",
    "dice",
    "error_rate",
    "expected_cost",
    "f1",
    "false_omission_rate",
    "fbeta",
    "fdr",
    "fnr",
    "fowlkes_mallows",
    "fpr",
    "g_mean",
    "gwet_ac1",
    "informedness",
    "iou",
    "kappa",
    "krippendorff_alpha",
    "markedness",
    "mcc",
    "mutual_information",
    "negative_likelihood_ratio",
    "no_information_rate",
    "normalized_mutual_information",
    "npv",
    "one_vs_rest_mcc",
    "positive_likelihood_ratio",
    "ppv",
    "precision",
    "prevalence",
    "quantity_disagreement",
    "recall",
    "scott_pi",
    "selection_rate",
    "sensitivity",
    "specificity",
]
