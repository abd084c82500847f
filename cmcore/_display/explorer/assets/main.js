// Joins the controls to the parts of the page.
import { Matrix } from "./matrix.js";
import { data, Model } from "./model.js";
import { navigate, pointTo } from "./navigation.js";
import { showCell, showConfusions, showHeadline } from "./panels.js";
import { ClassTable } from "./table.js";
import { byId, element } from "./text.js";

const CLOSE_UP = 16; // classes in view around a cell that is looked up
const MOST_WITHOUT_CLOSE_UP = 40;

const matrix = new Matrix(byId("matrix"));
const classTable = new ClassTable(lookUp);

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
  }
  openCell(cell);
  byId("cell").scrollIntoView({ block: "nearest" });
}

function refresh() {
  const controls = {
    search: byId("search").value,
    measure: byId("measure").value,
    group: byId("group").selectedIndex,
  };
  for (const name of ["log", "hide", "cluster", "change"]) controls[name] = byId(name).checked;
  const model = new Model(controls);
  byId("change").disabled = !model.view.baseline;
  showHeadline(model);
  showConfusions(model, lookUp);
  classTable.show(model);
  matrix.show(model);
  openCell(matrix.selected);
}

function setPrinting(isPrinting) {
  document.documentElement.classList.toggle("printing", isPrinting);
  matrix.recolour();
}

byId("group").append(...data.views.map((view) => element("option", {}, view.name)));
byId("group").hidden = data.views.length === 1;
byId("change").parentElement.hidden = !data.views[0].baseline;
byId("notes").append(...data.notes.map((note) => element("p", {}, note)));
byId("controls").addEventListener("input", refresh);
navigate(matrix, openCell);
refresh();
window.addEventListener("resize", () => matrix.drawSoon());
window.addEventListener("beforeprint", () => setPrinting(true));
window.addEventListener("afterprint", () => setPrinting(false));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => matrix.recolour());
performance.mark("drawn");
