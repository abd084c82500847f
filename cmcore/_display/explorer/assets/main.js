// The page of a matrix: joins the controls to its parts.
import { classTable, showFigures, start } from "./frame.js";
import { Matrix } from "./matrix.js";
import { hasSameTruths, Model } from "./model.js";
import { navigate, pointTo } from "./navigation.js";
import { showCell, showConfusions } from "./panels.js";
import { byId, countText, data } from "./text.js";

const CLOSE_UP = 16; // classes in view around a cell that is looked up
const MOST_WITHOUT_CLOSE_UP = 40;

const matrix = new Matrix(byId("matrix"));
const classes = classTable("Class", (row) => focusOn(matrix.model.view.classes[row]));
let focused = null;

function openCell(cell) {
  matrix.selected = cell;
  showCell(matrix.model, cell);
  pointTo(matrix, cell ?? matrix.cursor);
}

function lookUp(cell) {
  if (matrix.model.isShown(cell)) {
    const { row, column } = matrix.model.placeOf(cell);
    const span = matrix.size > MOST_WITHOUT_CLOSE_UP ? CLOSE_UP : matrix.size;
    matrix.look(row - span / 2, column - span / 2, span);
    matrix.draw();
  }
  openCell(cell);
  byId("cell").scrollIntoView({ block: "nearest" });
}

function focusOn(position) {
  focused = position;
  showConfusions(matrix.model, focused, lookUp);
  if (position === null) return byId("confusions-title").focus();
  lookUp(matrix.model.errors(1, position)[0] ?? { truth: position, pred: position });
  byId("confusions-title").focus();
}

function readControls() {
  const controls = { search: byId("search").value, group: byId("group").selectedIndex };
  for (const name of ["log", "hide", "cluster", "change", "worse"]) controls[name] = byId(name).checked;
  const view = data.views[controls.group];
  for (const name of ["change", "worse"]) byId(name).disabled = !view.baseline;
  const [counts] = byId("measure").options;
  counts.disabled = (controls.change || controls.worse) && !hasSameTruths(view);
  if (counts.disabled && counts.selected) byId("measure").value = "true";
  return { ...controls, measure: byId("measure").value };
}

function factsOf({ view, controls, isChange }) {
  const facts = [`${countText(data.classCount)} class${data.classCount === 1 ? "" : "es"}`];
  if (controls.measure !== "count") facts.push(byId("measure").selectedOptions[0].text);
  if (isChange && controls.worse) facts.push("Only what got worse");
  if (view.baseline)
    facts.push(`${isChange ? "Cells and small" : "Small"} figures show the change from the baseline`);
  else if (data.views[0].baseline) facts.push("The baseline lacks this group");
  if (!hasSameTruths(view)) facts.push("The baseline has other samples, so only rates are compared");
  return facts;
}

function refresh() {
  const model = new Model(readControls());
  const { view, matches } = model;
  if (model.controls.search !== matrix.model?.controls.search) focused = null;
  showFigures(
    data.views.map((each) => each.headline),
    factsOf(model),
    model.controls.worse,
  );
  const changes = model.controls.worse && view.columns.find(({ kind }) => kind === "change")?.values;
  showConfusions(model, focused, lookUp);
  classes.show({
    rows: [...view.classes.keys()].filter(
      (row) => model.isMatch(view.classes[row]) && (!changes || changes[row] < 0),
    ),
    nameOf: (row) => data.names[view.classes[row]],
    isFirst: (row) => Boolean(matches?.exact.has(view.classes[row])),
    columns: view.columns,
  });
  matrix.show(model);
  openCell(matrix.selected);
}

function setPrinting(isPrinting) {
  document.documentElement.classList.toggle("printing", isPrinting);
  matrix.recolour();
}

for (const name of ["change", "worse"]) byId(name).parentElement.hidden = !data.views[0].baseline;
byId("unfocus").onclick = () => focusOn(null);
navigate(matrix, openCell);
start(refresh);
window.addEventListener("resize", () => matrix.drawSoon());
window.addEventListener("beforeprint", () => setPrinting(true));
window.addEventListener("afterprint", () => setPrinting(false));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => matrix.recolour());
