// Beside the matrix: its largest confusions, and the cell that is open.
import { keyOf } from "./cells.js";
import { showSamples } from "./samples.js";
import { byId, data, element } from "./text.js";

const MOST_CONFUSIONS = 8;

function pairOf({ truth, pred }) {
  return [element("bdi", {}, data.names[truth]), " → ", element("bdi", {}, data.names[pred])];
}

// Of the class `focus`, or if that is null, of all that the search matches.
export function showConfusions(model, focus, open) {
  const errors = model.errors(MOST_CONFUSIONS, focus);
  const largest = Math.max(...errors.map((cell) => Math.abs(cell.value)));
  const items = errors.map((cell) => {
    const parts = [element("span", {}, ...pairOf(cell)), element("b", {}, model.valueText(cell.value))];
    const button = element("button", { type: "button", onclick: () => open(cell) }, ...parts);
    button.style.setProperty("--share", `${(100 * Math.abs(cell.value)) / largest}%`);
    if (cell.isGood) button.style.setProperty("--bar", "var(--good)");
    return element("li", {}, button);
  });
  byId("confusions-title").replaceChildren(
    model.isChange ? "Largest changes in errors" : "Largest confusions",
    ...(focus === null ? [] : [" of ", element("bdi", {}, data.names[focus])]),
    element("span", { className: "quiet" }, " true → predicted"),
  );
  byId("confusions").replaceChildren(
    ...(items.length ? items : [element("li", { className: "quiet" }, "None")]),
  );
  byId("unfocus").hidden = focus === null;
}

export function showCell(model, cell) {
  byId("cell").hidden = cell === null;
  if (cell === null) return;
  const key = keyOf(cell.truth, cell.pred);
  showSamples({
    title: pairOf(cell),
    words: model.inWords(cell),
    count: model.countAt(cell.truth, cell.pred),
    isError: cell.truth !== cell.pred,
    view: model.controls.group,
    table: 0,
    key,
    holds: (code) => code === key,
  });
}
