"""Each metric from its textbook formula, in exact fractions. Rows are predictions."""

from decimal import Decimal
from fractions import Fraction


def root(x):
    return Fraction((Decimal(x.numerator) / x.denominator).sqrt())


def by_class(matrix, position):
    tp = Fraction(matrix[position][position])
    fp, fn = sum(matrix[position]) - tp, sum(row[position] for row in matrix) - tp
    total = sum(map(sum, matrix))
    tn = total - tp - fp - fn
    precision, recall = tp / (tp + fp), tp / (tp + fn)
    specificity, npv = tn / (tn + fp), tn / (tn + fn)
    return {
        "precision": precision,
        "recall": recall,
        "ppv": precision,
        "sensitivity": recall,
        "specificity": specificity,
        "npv": npv,
        "fpr": 1 - specificity,
        "fnr": 1 - recall,
        "fdr": 1 - precision,
        "false_omission_rate": 1 - npv,
        "f1": 2 / (1 / precision + 1 / recall),
        "dice": 2 / (1 / precision + 1 / recall),
        "fbeta": 5 * precision * recall / (4 * precision + recall),
        "iou": tp / (total - tn),
        "prevalence": (tp + fn) / total,
        "selection_rate": (tp + fp) / total,
        "informedness": recall + specificity - 1,
        "markedness": precision + npv - 1,
        "g_mean": root(recall * specificity),
        "fowlkes_mallows": root(precision * recall),
        "positive_likelihood_ratio": recall / (1 - specificity),
        "negative_likelihood_ratio": (1 - recall) / specificity,
        "diagnostic_odds_ratio": (tp / fn) / (fp / tn),
        "one_vs_rest_mcc": (tp * tn - fp * fn)
        / root((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
    }


def ln(x):
    """To 28 digits: beside one huge class, a float's logarithm near 1 would keep too few."""
    return Fraction((Decimal(x.numerator) / x.denominator).ln())


def overall(matrix, costs):
    size, total = len(matrix), Fraction(sum(map(sum, matrix)))
    share = {(p, t): matrix[p][t] / total for p in range(size) for t in range(size)}
    preds = [sum(row) / total for row in matrix]
    trues = [sum(column) / total for column in zip(*matrix, strict=True)]
    accuracy = sum(share[c, c] for c in range(size))
    chance = sum(p * t for p, t in zip(preds, trues, strict=True))
    pooled = sum(((p + t) / 2) ** 2 for p, t in zip(preds, trues, strict=True))
    gwet, expected = (1 - pooled) / (size - 1), {(p, t): preds[p] * trues[t] for p, t in share}

    def kappa(power):
        seen, by_chance = (
            sum(abs(p - t) ** power * x for (p, t), x in table.items())
            for table in (share, expected)
        )
        return 1 - seen / by_chance

    def pairs(shares):
        return sum(x * total * (x * total - 1) / 2 for x in shares)

    pairs_by_chance = pairs(preds) * pairs(trues) / pairs([1])
    chi = sum((share[cell] - expected[cell]) ** 2 / expected[cell] for cell in share)
    spread = (1 - sum(p * p for p in preds)) * (1 - sum(t * t for t in trues))
    information = sum(x * ln(x / expected[c]) for c, x in share.items())
    entropies = -sum(x * ln(x) for x in preds + trues)
    quantity = sum(abs(p - t) for p, t in zip(preds, trues, strict=True)) / 2
    return {
        "bennett_s": (accuracy - Fraction(1, size)) / (1 - Fraction(1, size)),
        "normalized_mutual_information": 2 * information / entropies,
        "quantity_disagreement": quantity,
        "allocation_disagreement": 1 - accuracy - quantity,
        "accuracy": accuracy,
        "error_rate": 1 - accuracy,
        "balanced_accuracy": sum(share[c, c] / trues[c] for c in range(size)) / size,
        "no_information_rate": max(trues),
        "kappa": (accuracy - chance) / (1 - chance),
        "kappa linear": kappa(1),
        "kappa quadratic": kappa(2),
        "mcc": (accuracy - chance) / root(spread),
        "scott_pi": (accuracy - pooled) / (1 - pooled),
        "gwet_ac1": (accuracy - gwet) / (1 - gwet),
        "krippendorff_alpha": 1 - (1 - 1 / (2 * total)) * (1 - accuracy) / (1 - pooled),
        "cramers_v": root(chi / (size - 1)),
        "mutual_information": information,
        "adjusted_rand": (pairs(share.values()) - pairs_by_chance)
        / ((pairs(preds) + pairs(trues)) / 2 - pairs_by_chance),
        "expected_cost": sum(costs[p][t] * x for (p, t), x in share.items()),
    }
