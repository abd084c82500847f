// What every kind of page has: headline figures, notes, controls, and tables of groups and classes.
import { SortedTable } from "./table.js";
import { byId, changeElement, data, element, rateText } from "./text.js";

const GROUPS_AT_ONCE = 10;
const CLASSES_AT_ONCE = 50;

const groupTable = new SortedTable("groups", "Group", chooseGroup, GROUPS_AT_ONCE);

function chooseGroup(row) {
  byId("group").selectedIndex = row + 1;
  byId("group").dispatchEvent(new Event("input", { bubbles: true }));
  byId("headline").scrollIntoView({ block: "nearest" });
}

export function classTable(heading, open) {
  const table = new SortedTable("classes", heading, open, CLASSES_AT_ONCE);
  // A long table starts with its worst classes.
  if (data.names.length > CLASSES_AT_ONCE) table.sort = { title: "F1", sign: 1 };
  return table;
}

// `headlines` has the figures of each view. A figure with `text` is a count.
export function showFigures(headlines, facts) {
  const view = byId("group").selectedIndex;
  const figures = headlines[view].map(({ title, value, change, text }) => {
    const figure = element("dd", {}, text ?? rateText(value));
    if (data.views[view].baseline && text === undefined) figure.append(changeElement("small", change));
    return element("div", {}, element("dt", {}, title), figure);
  });
  byId("headline").replaceChildren(...figures);
  const search = byId("search").value && `Search: ${byId("search").value}`;
  byId("scope").textContent = [facts[0], data.views[view].name, ...facts.slice(1), search]
    .filter(Boolean)
    .join(" · ");

  const [pooled, ...groups] = headlines;
  if (!groups.length) return;
  const column = (title, kind, i, field) => ({ title, kind, values: groups.map((own) => own[i][field]) });
  const columns = pooled.map(({ title, text }, i) =>
    column(title, text === undefined ? "rate" : "count", i, "value"),
  );
  if (data.views[0].baseline)
    columns.splice(1, 0, column(`${pooled[0].title} change`, "change", 0, "change"));
  groupTable.sort ??= { title: pooled[0].title, sign: 1 };
  groupTable.show({ rows: [...groups.keys()], nameOf: (row) => data.views[row + 1].name, columns });
}

export function start(refresh) {
  byId("group").append(...data.views.map((view) => element("option", {}, view.name)));
  byId("group").hidden = data.views.length === 1;
  byId("settings").textContent = data.settings.join(" ");
  byId("notes").append(...data.notes.map((note) => element("p", {}, note)));
  byId("controls").addEventListener("input", refresh);
  refresh();
  // After Back, a browser restores the controls without an event.
  const controls = () =>
    [...byId("controls").querySelectorAll("input, select")].map((x) => [x.value, x.checked]).join();
  const atFirst = controls();
  window.addEventListener("pageshow", () => setTimeout(() => controls() !== atFirst && refresh()));
  performance.mark("drawn");
}
