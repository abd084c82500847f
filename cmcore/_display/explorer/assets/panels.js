// The headline figures, the largest confusions, and the cell that is open.
import { data } from "./model.js";
import { byId, changeElement, countText, element, rateText } from "./text.js";

const MOST_CONFUSIONS = 8;

function pairOf({ truth, pred }) {
  return [element("bdi", {}, data.names[truth]), " → ", element("bdi", {}, data.names[pred])];
}

export function showHeadline({ view, controls, isChange }) {
  const figures = view.headline.map(({ title, value, change, text }) => {
    const figure = element("dd", {}, text ?? rateText(value));
    if (view.baseline && text === undefined) figure.append(changeElement("small", change));
    return element("div", {}, element("dt", {}, title), figure);
  });
  byId("headline").replaceChildren(...figures);
  const facts = [`${countText(data.names.length)} classes`, view.name];
  if (controls.measure !== "count") facts.push(byId("measure").selectedOptions[0].text);
  if (view.baseline)
    facts.push(`${isChange ? "Cells and small" : "Small"} figures show the change from the baseline`);
  if (controls.search) facts.push(`Search: ${controls.search}`);
  byId("scope").textContent = facts.filter(Boolean).join(" · ");
}

export function showConfusions(model, open) {
  const errors = model.errors.slice(0, MOST_CONFUSIONS);
  const items = errors.map((cell) => {
    const parts = [element("span", {}, ...pairOf(cell)), element("b", {}, model.valueText(cell.value))];
    const button = element("button", { type: "button", onclick: () => open(cell) }, ...parts);
    button.style.setProperty("--share", `${100 * Math.abs(cell.value / errors[0].value)}%`);
    if (cell.isGood) button.style.setProperty("--bar", "var(--good)");
    return element("li", {}, button);
  });
  const title = model.isChange ? "Largest changes in errors" : "Largest confusions";
  byId("confusions-title").replaceChildren(
    title,
    element("span", { className: "quiet" }, " true → predicted"),
  );
  byId("confusions").replaceChildren(
    ...(items.length ? items : [element("li", { className: "quiet" }, "None")]),
  );
}

function examplesOf({ truth, pred }, view) {
  const { examples } = data;
  const isWanted = (i) =>
    examples.true[i] === truth && examples.pred[i] === pred && (!view || examples.view[i] === view);
  return [...examples.id.keys()].filter(isWanted).slice(0, examples.most);
}

function exampleItem(i) {
  const { id, score, preview } = data.examples;
  const [shown, item] = [preview?.[i], element("li", {})];
  if (shown?.image) item.append(element("img", { src: shown.image, alt: `Sample ${id[i]}` }));
  if (shown?.text) item.append(element("p", { dir: "auto" }, shown.text));
  item.append(element("bdi", { className: shown ? "quiet" : "" }, id[i]));
  if (typeof score?.[i] === "number")
    item.append(element("span", { className: "quiet" }, ` · score\u00a0${score[i]}`));
  return item;
}

export function showCell(model, cell) {
  byId("cell").hidden = cell === null;
  if (cell === null) return;
  const count = model.countAt(cell.truth, cell.pred);
  const found = data.examples ? examplesOf(cell, model.controls.group) : [];
  let note = "";
  if (count && data.examples && found.length < count) {
    const which = data.examples.score ? `${found.length} most confident` : `first ${found.length}`;
    note = found.length ? ` Here are the ${which}.` : " The page had no room for its examples.";
  } else if (count && !data.examples && data.unit === "sample")
    note = " Count with keep_samples=True to see which.";
  byId("cell-title").replaceChildren(...pairOf(cell));
  byId("cell-text").textContent = model.inWords(cell) + note;
  byId("examples").replaceChildren(...found.map(exampleItem));
}
