// The page of multilabel counts or of a sweep: one label's four cells, and a table of them all.
import { columnsOf, headlineOf, outcomesAt, ratio } from "./counts.js";
import { showCurves } from "./curves.js";
import { classTable, showFigures, start } from "./frame.js";
import { showSamples } from "./samples.js";
import { followSlider, startSlider, stops } from "./slider.js";
import { byId, countText, data, element, matching, shareText } from "./text.js";

// By the prediction, and then the truth.
const OUTCOMES = [
  ["tn", "fn"],
  ["fp", "tp"],
];
const WORDS = { tn: "True negatives", fn: "Misses", fp: "False alarms", tp: "Hits" };
const ANSWERS = data.answers ?? ["no", "yes"];

const opened = { label: 0, pred: 1, truth: 0 };
const labels = classTable(data.noun === "labels" ? "Label" : "Class", (label) => {
  opened.label = label;
  refresh();
  byId("label").focus();
});

function cellButton(counts, pred, truth) {
  const name = OUTCOMES[pred][truth];
  const id = `cell-${name}`;
  const onclick = () => {
    Object.assign(opened, { pred, truth });
    refresh();
    byId(id).focus();
  };
  const button = element(
    "button",
    { type: "button", id, onclick },
    element("b", {}, countText(counts[name])),
    WORDS[name],
  );
  button.setAttribute("aria-pressed", pred === opened.pred && truth === opened.truth);
  button.style.setProperty("--bar", pred === truth ? "var(--good)" : "var(--bad)");
  button.style.setProperty("--share", `${40 * (shareOfTruth(counts, pred, truth) ?? 0)}%`);
  return element("td", {}, button);
}

function shareOfTruth(counts, pred, truth) {
  return ratio(counts[OUTCOMES[pred][truth]], counts[OUTCOMES[0][truth]] + counts[OUTCOMES[1][truth]]);
}

function showFour(counts) {
  const [down, across] = data.rowsAreTrue ? ["True", "Predicted"] : ["Predicted", "True"];
  const heading = (scope, side, answer) =>
    element("th", { scope }, `${side}: `, element("bdi", {}, ANSWERS[answer]));
  const top = element("tr", {}, element("td", {}), ...[0, 1].map((column) => heading("col", across, column)));
  const rows = [0, 1].map((row) => {
    const cells = [0, 1].map((column) =>
      cellButton(counts, ...(data.rowsAreTrue ? [column, row] : [row, column])),
    );
    return element("tr", {}, heading("row", down, row), ...cells);
  });
  byId("four").tHead.replaceChildren(top);
  byId("four").tBodies[0].replaceChildren(...rows);
}

function showOpened(counts, view, stop) {
  const { label, pred, truth } = opened;
  const [name, share] = [OUTCOMES[pred][truth], shareOfTruth(counts, pred, truth)];
  const part = share === null ? "" : `, ${shareText(share)} of the ${truth ? "positives" : "negatives"}`;
  showSamples({
    title: [`${WORDS[name]} of `, element("bdi", {}, data.names[label])],
    words: `${countText(counts[name])}${part}.`,
    count: counts[name],
    isError: pred !== truth,
    view,
    table: label,
    isListed: Boolean(truth) || stop >= (data.examples?.lowestStop ?? 0),
    key: 4 * label + 2 * pred + truth,
    holds: (code) => code >= 0 && code % 2 === truth && code >> 1 >= stop === Boolean(pred),
  });
}

function refresh() {
  const [group, matches] = [byId("group").selectedIndex, matching(byId("search").value)];
  const view = data.views[group];
  const facts = [data.noun && `${countText(data.names.length)} ${data.noun}`];
  if (data.cuts) {
    const cut = followSlider(opened.label);
    facts.push(
      Array.isArray(data.start) ? "Each has its own threshold" : `Scores from ${cut} up are flagged`,
    );
    showCurves(view.negatives[opened.label], view.positives[opened.label], stops[opened.label]);
  }
  const stop = stops[opened.label];
  showFigures(
    data.views.map((each) => headlineOf(each, stops)),
    facts,
  );
  const counts = outcomesAt(view, opened.label, stop);
  byId("label").replaceChildren(element("bdi", {}, data.names[opened.label]));
  showFour(counts);
  showOpened(counts, group, stop);
  if (data.answers) return;
  labels.show({
    rows: matches ? [...matches.all] : [...data.names.keys()],
    nameOf: (label) => data.names[label],
    isFirst: (label) => Boolean(matches?.exact.has(label)),
    columns: columnsOf(view, stops),
  });
}

byId("search").hidden = Boolean(data.answers);
byId("classes-title").textContent = data.noun === "labels" ? "Labels" : "Classes";
if (data.cuts) startSlider(refresh);
start(refresh);
