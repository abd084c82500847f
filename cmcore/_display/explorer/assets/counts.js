// Each label's outcomes and metrics, when the rows from its stop on are flagged.
import { rateKind } from "./table.js";
import { countText, data } from "./text.js";

const sum = (values) => values.reduce((total, value) => total + value, 0);
export const ratio = (part, whole) => (whole ? part / whole : null);

const RATES = {
  Precision: ({ tp, fp }) => ratio(tp, tp + fp),
  Recall: ({ tp, fn }) => ratio(tp, tp + fn),
  Specificity: ({ tn, fp }) => ratio(tn, tn + fp),
  // Without anything to find, it is 0 whatever the model does, so it is left undefined.
  F1: ({ tp, fp, fn }) => (tp + fn ? ratio(2 * tp, 2 * tp + fp + fn) : null),
};
const AREAS = ["ROC AUC", "Average precision"];

export function outcomesAt({ negatives, positives }, label, stop) {
  const [tn, fn] = [negatives, positives].map((side) => sum(side[label].slice(0, stop)));
  const [fp, tp] = [negatives, positives].map((side) => sum(side[label].slice(stop)));
  return { tp, fp, fn, tn };
}

const everyLabel = (view, stops) => stops.map((stop, label) => outcomesAt(view, label, stop));

function mean(values) {
  const defined = values.filter((value) => value !== null);
  return ratio(sum(defined), defined.length);
}

export function headlineOf(view, stops) {
  const all = everyLabel(view, stops);
  const pooled = Object.fromEntries(
    Object.keys(all[0]).map((name) => [name, sum(all.map((own) => own[name]))]),
  );
  const total = sum(Object.values(pooled));
  const rates = data.answers
    ? { F1: RATES.F1, ...RATES, Accuracy: ({ tp, tn }) => ratio(tp + tn, total) }
    : {
        "Micro F1": RATES.F1,
        "Macro F1": () =>
          pooled.tp + pooled.fn ? mean(all.map((own) => RATES.F1(own) ?? (own.fp ? 0 : null))) : null,
        "Micro precision": RATES.Precision,
        "Micro recall": RATES.Recall,
      };
  const figures = Object.entries(rates).map(([title, rate]) => ({ title, value: rate(pooled) }));
  for (const [i, areas] of (view.areas ?? []).entries())
    figures.push({
      title: data.answers ? AREAS[i] : `${AREAS[i]} (macro)`,
      value: mean(areas),
      isRough: data.areAreasRough,
    });
  if ("exactMatch" in view) figures.push({ title: "Exact match", value: view.exactMatch });
  const size = Math.max(...all.map((own) => sum(Object.values(own))));
  return [
    ...figures,
    { title: data.unit === "weight" ? "Weight" : "Samples", value: size, text: countText(size) },
  ];
}

export function columnsOf(view, stops) {
  const all = everyLabel(view, stops);
  const counts = { FP: (own) => own.fp, FN: (own) => own.fn, Support: (own) => own.tp + own.fn };
  const of =
    (kind) =>
    ([title, figure]) => ({ title, kind, values: all.map(figure) });
  const areas = (view.areas ?? []).map((values, i) => ({
    title: AREAS[i],
    kind: rateKind(data.areAreasRough),
    values,
  }));
  return [...Object.entries(RATES).map(of("rate")), ...areas, ...Object.entries(counts).map(of("count"))];
}
