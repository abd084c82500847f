// What every kind of page has: headline figures, notes, controls, and tables of groups and classes.
import { rateKind, SortedTable } from "./table.js";
import { byId, changeElement, data, element, isolated, rateText } from "./text.js";

const GROUPS_AT_ONCE = 50;
const CLASSES_AT_ONCE = 50;

const groupTable = new SortedTable("groups", "Group", chooseGroup, GROUPS_AT_ONCE);
groupTable.onFill = ({ title, sign }) => {
  const order = title === "Group" ? "name" : `${title}, the ${sign === 1 ? "lowest" : "highest"} first`;
  byId("groups-title").textContent = `Groups by ${order}`;
};

function chooseGroup(row) {
  byId("group").selectedIndex = row + 1;
  byId("group").dispatchEvent(new Event("input", { bubbles: true }));
  byId("group").focus();
  byId("headline").scrollIntoView({ block: "nearest" });
}

export function classTable(heading, open) {
  const table = new SortedTable("classes", heading, open, CLASSES_AT_ONCE);
  // A long table starts with its worst classes.
  if (data.names.length > CLASSES_AT_ONCE) table.sort = { title: "F1", sign: 1 };
  return table;
}

// `headlines` has the figures of each view. A figure with `text` is a count.
export function showFigures(headlines, facts, onlyWorse = false) {
  const view = byId("group").selectedIndex;
  const figures = headlines[view].map(({ title, value, change, text, isRough }) => {
    const figure = element("dd", {}, text ?? `${isRough ? "≈ " : ""}${rateText(value)}`);
    if (data.views[view].baseline && text === undefined) figure.append(changeElement("small", change));
    return element("div", {}, element("dt", {}, title), figure);
  });
  byId("headline").replaceChildren(...figures);
  const search = byId("search").value && `Search: ${byId("search").value}`;
  byId("scope").textContent = [facts[0], isolated(data.views[view].name), ...facts.slice(1), search]
    .filter(Boolean)
    .join(" · ");
  if (headlines.length > 1) showGroups(headlines, onlyWorse);
}

// One figure ranks the groups, and is the one whose change is shown.
function showGroups([pooled, ...groups], onlyWorse) {
  const rank = byId("rank");
  if (!rank.length) {
    const rates = pooled.filter(({ text }) => text === undefined);
    rank.append(
      ...rates.map(({ title }) => new Option(title, title, title === data.rankedBy, title === data.rankedBy)),
    );
  }
  const ranked = pooled.findIndex(({ title }) => title === rank.value);
  const valuesOf = (i, field) => groups.map((own) => own[i][field]);
  const columns = pooled.map(({ title, text, isRough }, i) => {
    return { title, kind: text === undefined ? rateKind(isRough) : "count", values: valuesOf(i, "value") };
  });
  const first = columns.splice(ranked, 1);
  const changes = valuesOf(ranked, "change");
  if (data.views[0].baseline) first.push({ title: `${rank.value} change`, kind: "change", values: changes });
  const title = first[onlyWorse ? 1 : 0].title;
  if (groupTable.rankedBy !== title) Object.assign(groupTable, { rankedBy: title, sort: { title, sign: 1 } });
  groupTable.show({
    rows: [...groups.keys()].filter((row) => !onlyWorse || changes[row] < 0),
    nameOf: (row) => data.views[row + 1].name,
    columns: [...first, ...columns],
  });
}

export function start(refresh) {
  byId("group").append(...data.views.map((view) => element("option", {}, view.name)));
  byId("group").hidden = data.views.length === 1;
  byId("settings").textContent = data.settings.join(" ");
  byId("notes").append(...data.notes.map((note) => element("p", {}, note)));
  document.addEventListener("input", (event) => event.target.id !== "cut" && refresh());
  refresh();
  // After Back, a browser restores the controls without an event.
  const controls = () =>
    [...document.querySelectorAll("input, select")].map((x) => [x.value, x.checked]).join();
  const atFirst = controls();
  window.addEventListener("pageshow", () => setTimeout(() => controls() !== atFirst && refresh()));
  performance.mark("drawn");
}
