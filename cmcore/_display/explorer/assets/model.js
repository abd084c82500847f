// From the stored cells and the controls to what is shown: an order of classes, and valued cells.
import { byId, countText, shareText, signed } from "./text.js";

export const data = JSON.parse(byId("data").textContent);
export const keyOf = (truth, pred) => truth * data.names.length + pred;

const MOST_PARTNERS = 12;
const PLURALS = { sample: "samples", box: "boxes", span: "spans" };
const tables = new WeakMap();

function tableOf(stored) {
  if (!tables.has(stored)) {
    const [byTrue, byPred] = [0, 1].map(() => new Float64Array(data.names.length));
    const counts = new Map();
    stored.count.forEach((count, i) => {
      counts.set(keyOf(stored.true[i], stored.pred[i]), count);
      byTrue[stored.true[i]] += count;
      byPred[stored.pred[i]] += count;
    });
    tables.set(stored, { counts, byTrue, byPred });
  }
  return tables.get(stored);
}

function amountIn(table, measure, truth, pred) {
  const count = table.counts.get(keyOf(truth, pred)) ?? 0;
  if (measure === "count" || count === 0) return count;
  return count / (measure === "true" ? table.byTrue[truth] : table.byPred[pred]);
}

function matching(search) {
  const terms = search
    .toLowerCase()
    .split(",")
    .map((term) => term.trim())
    .filter(Boolean);
  if (!terms.length) return null;
  const isMatch = (name) => name === search.toLowerCase() || terms.some((term) => name.includes(term));
  return new Set([...data.names.keys()].filter((position) => isMatch(data.names[position].toLowerCase())));
}

export class Model {
  constructor(controls) {
    this.controls = controls;
    this.view = data.views[controls.group];
    this.now = tableOf(this.view.cells);
    this.before = this.view.baseline && tableOf(this.view.baseline);
    this.isChange = Boolean(controls.change && this.before);
    this.matches = matching(controls.search);

    const cells = this.#valuedCells();
    const concerns = (cell) => this.isMatch(cell.truth) || this.isMatch(cell.pred);
    this.errors = cells.filter((cell) => cell.truth !== cell.pred && concerns(cell)).reverse();
    this.order = this.#ordered();
    this.places = new Int32Array(data.names.length).fill(-1);
    for (const [place, position] of this.order.entries()) this.places[position] = place;
    this.cells = cells.filter((cell) => this.isShown(cell) && !(controls.hide && cell.truth === cell.pred));
  }

  isMatch(position) {
    return this.matches === null || this.matches.has(position);
  }

  isShown({ truth, pred }) {
    return this.places[truth] >= 0 && this.places[pred] >= 0;
  }

  // The smallest come first, so that the largest are drawn on top.
  #valuedCells() {
    const keys = new Set(this.now.counts.keys());
    for (const key of this.isChange ? this.before.counts.keys() : []) keys.add(key);
    const cells = [];
    for (const key of keys) {
      const [truth, pred] = [Math.floor(key / data.names.length), key % data.names.length];
      const value = this.valueAt(truth, pred);
      // More hits are good, and so are fewer errors.
      if (value !== 0) cells.push({ truth, pred, value, isGood: (truth === pred) === value > 0 });
    }
    return cells.sort(
      (a, b) => Math.abs(a.value) - Math.abs(b.value) || b.truth - a.truth || b.pred - a.pred,
    );
  }

  // A search also shows the classes that its matches are most confused with.
  #ordered() {
    const order = this.controls.cluster ? data.cluster : [...data.names.keys()];
    if (this.matches === null) return order;
    const wanted = new Set(this.matches);
    for (const { truth, pred } of this.errors) {
      if (wanted.size >= this.matches.size + MOST_PARTNERS) break;
      wanted.add(truth).add(pred);
    }
    return order.filter((position) => wanted.has(position));
  }

  valueAt(truth, pred) {
    const amount = (table) => amountIn(table, this.controls.measure, truth, pred);
    return this.isChange ? amount(this.now) - amount(this.before) : amount(this.now);
  }

  countAt(truth, pred) {
    return amountIn(this.now, "count", truth, pred);
  }

  sizeText(size, isBrief = false) {
    return (this.controls.measure === "count" ? countText : shareText)(size, isBrief);
  }

  valueText(value, isBrief = false) {
    return this.isChange
      ? signed(value, (size) => this.sizeText(size, isBrief))
      : this.sizeText(value, isBrief);
  }

  placeOf({ truth, pred }) {
    const [row, column] = data.rowsAreTrue ? [truth, pred] : [pred, truth];
    return { row: this.places[row], column: this.places[column] };
  }

  cellAt(row, column) {
    const [truth, pred] = data.rowsAreTrue ? [row, column] : [column, row];
    return { truth: this.order[truth], pred: this.order[pred] };
  }

  inWords({ truth, pred }) {
    if (truth === data.background && pred === truth) return "What is neither there nor found is not counted.";
    const count = this.countAt(truth, pred);
    const [meant, said] = [truth, pred].map((position) => `“${data.names[position]}”`);
    const noun = count === 1 ? data.unit : PLURALS[data.unit];
    const amount = data.unit === "weight" ? `A weight of ${countText(count)}` : `${countText(count)} ${noun}`;
    let what = `${amount} of ${meant} ${truth === pred ? "predicted correctly" : `predicted as ${said}`}`;
    if (truth === data.background) what = `${amount} predicted as ${said} with no match`;
    if (pred === data.background) what = `${amount} of ${meant} missed`;
    const shares = [];
    const share = (measure) => shareText(amountIn(this.now, measure, truth, pred));
    if (count && truth !== data.background) shares.push(`${share("true")} of the true class`);
    if (count && pred !== data.background) shares.push(`${share("pred")} of the predicted class`);
    const earlier =
      this.before && ` The baseline has ${countText(amountIn(this.before, "count", truth, pred))}.`;
    return `${what}${shares.length ? `: ${shares.join(", ")}` : ""}.${earlier ?? ""}`;
  }
}
