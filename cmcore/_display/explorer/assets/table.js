// A sortable table with a row for each class or group.
import { byId, changeElement, countText, element, rateText } from "./text.js";

const CELL_OF = {
  rate: (value) => element("td", {}, rateText(value)),
  rough: (value) => element("td", {}, `≈ ${rateText(value)}`),
  change: (value) => changeElement("td", value),
  count: (value) => element("td", {}, countText(value)),
};
export const rateKind = (isRough) => (isRough ? "rough" : "rate");
const MOST_ON_PAPER = 2000;
const COLLATOR = new Intl.Collator("en", { numeric: true });

export class SortedTable {
  constructor(id, heading, open, rowsAtOnce) {
    Object.assign(this, { section: byId(id), heading, open, limit: rowsAtOnce });
    this.more = this.section.querySelector("p button");
    this.more.onclick = () => {
      const shown = this.limit;
      this.limit *= 4;
      this.#fill();
      this.section.querySelectorAll("tbody button")[shown].focus();
    };
    window.addEventListener(
      "beforeprint",
      () => this.rows && this.#fill(Math.max(this.limit, MOST_ON_PAPER)),
    );
    window.addEventListener("afterprint", () => this.rows && this.#fill());
  }

  // `rows` are places in each column's values, and those that `isFirst` picks stay on top.
  show({ rows, nameOf, columns, isFirst = () => false }) {
    Object.assign(this, { rows, nameOf, columns, isFirst });
    const headings = [this.heading, ...columns.map((column) => column.title)].map((title) => {
      const button = element("button", { type: "button", onclick: () => this.#sortBy(title) }, title);
      return element("th", { scope: "col" }, button);
    });
    this.section.querySelector("thead").replaceChildren(element("tr", {}, ...headings));
    this.section.hidden = false;
    this.#fill();
  }

  #sortBy(title) {
    this.sort = { title, sign: this.sort?.title === title ? -this.sort.sign : 1 };
    this.#fill();
  }

  #sortedRows() {
    const { title, sign } = this.sort ?? {};
    const values = this.columns.find((column) => column.title === title)?.values;
    const byName = (a, b) =>
      title === this.heading ? sign * COLLATOR.compare(this.nameOf(a), this.nameOf(b)) : 0;
    // What is undefined comes last either way.
    const byValue = (a, b) => (values[a] === null) - (values[b] === null) || sign * (values[a] - values[b]);
    return [...this.rows].sort(
      (a, b) => this.isFirst(b) - this.isFirst(a) || (values ? byValue : byName)(a, b),
    );
  }

  #fill(limit = this.limit) {
    const { section, rows } = this;
    const body = document.createDocumentFragment();
    for (const row of this.#sortedRows().slice(0, limit)) {
      const name = element(
        "button",
        { type: "button", onclick: () => this.open(row) },
        element("bdi", {}, this.nameOf(row)),
      );
      const figures = this.columns.map(({ kind, values }) => CELL_OF[kind](values[row]));
      body.append(element("tr", {}, element("th", { scope: "row" }, name), ...figures));
    }
    section.querySelector("tbody").replaceChildren(body);
    for (const heading of section.querySelectorAll("thead th")) {
      const direction = this.sort?.sign === 1 ? "ascending" : "descending";
      heading.setAttribute("aria-sort", heading.textContent === this.sort?.title ? direction : "none");
    }
    this.more.hidden = rows.length <= limit;
    section.querySelector("p span").textContent = this.more.hidden
      ? ""
      : `${countText(limit)} of ${countText(rows.length)}`;
    this.onFill?.(this.sort);
  }
}
