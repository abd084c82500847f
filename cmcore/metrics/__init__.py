"""Every metric, as a function of `Outcomes`, written once for any array library.

Metrics by class take these options:

- `average`: None (a value for each class), "micro" (from pooled counts), "macro", "weighted" (by
  support) or "binary" (the second of two classes). Averages leave out classes that are in
  neither targets nor predictions.
- `exclude`: values or names of classes to leave out of averages. Their samples stay.
- `zero_division`: what 0/0 gives. NaN marks it, and averages then skip it.

Overall metrics take `zero_division`. On multilabel data they have a value for each label, and
take all three.

>>> import numpy as np
>>> outcomes = Outcomes.from_matrix(np.array([[10, 1, 2], [3, 15, 4], [5, 6, 20]]), rows="pred")
>>> recall(outcomes).round(3)
array([0.556, 0.682, 0.769])
"""

from cmcore._outcomes import Outcomes
from cmcore.metrics._by_class import precision, recall, specificity, npv, fpr, fnr, fdr, false_omission_rate, f1, fbeta, dice, iou, prevalence, informedness, markedness, g_mean, fowlkes_mallows, positive_likelihood_ratio, negative_likelihood_ratio, diagnostic_odds_ratio, one_vs_rest_mcc
from cmcore.metrics._overall import accuracy, error_rate, balanced_accuracy, no_information_rate, kappa, mcc, scott_pi, gwet_ac1, krippendorff_alpha, cramers_v, mutual_information, adjusted_rand, expected_cost

__all__ = ['Outcomes', 'accuracy', 'adjusted_rand', 'balanced_accuracy', 'cramers_v', 'diagnostic_odds_ratio', 'dice', 'error_rate', 'expected_cost', 'f1', 'false_omission_rate', 'fbeta', 'fdr', 'fnr', 'fowlkes_mallows', 'fpr', 'g_mean', 'gwet_ac1', 'informedness', 'iou', 'kappa', 'krippendorff_alpha', 'markedness', 'mcc', 'mutual_information', 'negative_likelihood_ratio', 'no_information_rate', 'npv', 'one_vs_rest_mcc', 'positive_likelihood_ratio', 'precision', 'prevalence', 'recall', 'scott_pi', 'specificity']
