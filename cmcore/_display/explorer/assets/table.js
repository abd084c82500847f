// The sortable table of classes.
import { data } from "./model.js";
import { byId, changeElement, countText, element, rateText } from "./text.js";

const ROWS_AT_ONCE = 50;
const CELL_OF = {
  rate: (value) => element("td", {}, rateText(value)),
  change: (value) => changeElement("td", value),
  count: (value) => element("td", {}, countText(value)),
};
const COLLATOR = new Intl.Collator("en", { numeric: true });

export class ClassTable {
  // A long table starts with its worst classes.
  sort = data.names.length > ROWS_AT_ONCE ? { title: "F1", sign: 1 } : null;

  constructor(open) {
    this.open = open;
    byId("more").onclick = () => this.#fill(4 * this.limit);
  }

  show(model) {
    this.model = model;
    const titles = ["Class", ...model.view.columns.map((column) => column.title)];
    const headings = titles.map((title) => {
      const button = element("button", { type: "button", onclick: () => this.#sortBy(title) }, title);
      return element("th", { scope: "col" }, button);
    });
    byId("classes")
      .querySelector("thead")
      .replaceChildren(element("tr", {}, ...headings));
    this.#fill(ROWS_AT_ONCE);
  }

  #sortBy(title) {
    this.sort = { title, sign: this.sort?.title === title ? -this.sort.sign : 1 };
    this.#fill(this.limit);
  }

  #sortedRows() {
    const { classes, columns } = this.model.view;
    const rows = [...classes.keys()].filter((row) => this.model.isMatch(classes[row]));
    const { title, sign } = this.sort ?? {};
    const name = (row) => data.names[classes[row]];
    if (title === "Class") return rows.sort((a, b) => sign * COLLATOR.compare(name(a), name(b)));
    const values = columns.find((column) => column.title === title)?.values;
    // What is undefined comes last either way.
    const compare = (a, b) => (values[a] === null) - (values[b] === null) || sign * (values[a] - values[b]);
    return values ? rows.sort(compare) : rows;
  }

  #fill(limit) {
    this.limit = limit;
    const { classes, columns } = this.model.view;
    const [rows, body] = [this.#sortedRows(), document.createDocumentFragment()];
    for (const row of rows.slice(0, limit)) {
      const onclick = () => this.open({ truth: classes[row], pred: classes[row] });
      const name = element("button", { type: "button", dir: "auto", onclick }, data.names[classes[row]]);
      const figures = columns.map(({ kind, values }) => CELL_OF[kind](values[row]));
      body.append(element("tr", {}, element("th", { scope: "row" }, name), ...figures));
    }
    byId("classes").querySelector("tbody").replaceChildren(body);
    for (const heading of byId("classes").querySelectorAll("thead th")) {
      const direction = this.sort?.sign === 1 ? "ascending" : "descending";
      heading.setAttribute("aria-sort", heading.textContent === this.sort?.title ? direction : "none");
    }
    byId("more").hidden = rows.length <= limit;
    byId("shown").textContent =
      rows.length > limit ? `${countText(limit)} of ${countText(rows.length)} classes` : "";
  }
}
