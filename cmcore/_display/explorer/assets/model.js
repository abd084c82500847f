// From the stored cells and the controls to what is shown: an order of classes, and valued cells.
import { countText, data, matching, shareText, signed } from "./text.js";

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

// A share of no samples is NaN.
function amountIn(table, measure, truth, pred) {
  const count = table.counts.get(keyOf(truth, pred)) ?? 0;
  if (measure === "count") return count;
  return count / (measure === "true" ? table.byTrue[truth] : table.byPred[pred]);
}

// Otherwise more errors may only mean more samples.
export function hasSameTruths({ cells, baseline }) {
  const [now, before] = [cells, baseline ?? cells].map((stored) => tableOf(stored).byTrue);
  return now.every((size, i) => i === data.background || Math.abs(size - before[i]) <= 1e-9 * size);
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
    const errors = cells.filter((cell) => cell.truth !== cell.pred).reverse();
    const of = (classes) => errors.filter((cell) => classes.has(cell.truth) || classes.has(cell.pred));
    this.errors = this.matches ? [...new Set([...of(this.matches.exact), ...of(this.matches.all)])] : errors;
    this.errorsOf = (position) => of(new Set([position]));
    this.order = this.#ordered();
    this.places = new Int32Array(data.names.length).fill(-1);
    for (const [place, position] of this.order.entries()) this.places[position] = place;
    this.cells = cells.filter((cell) => this.isShown(cell) && !(controls.hide && cell.truth === cell.pred));
    this.byRow = this.order.map(() => []);
    this.columns = new Int32Array(this.cells.length);
    for (const [i, cell] of this.cells.entries()) {
      const { row, column } = this.placeOf(cell);
      this.byRow[row].push(i);
      this.columns[i] = column;
    }
  }

  isMatch(position) {
    return this.matches === null || this.matches.all.has(position);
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
      if (value) cells.push({ truth, pred, value, isGood: (truth === pred) === value > 0 });
    }
    return cells.sort(
      (a, b) => Math.abs(a.value) - Math.abs(b.value) || b.truth - a.truth || b.pred - a.pred,
    );
  }

  // A search also shows what its matches are most confused with. Exact ones and theirs come first.
  #ordered() {
    const order = this.controls.cluster ? data.cluster : [...data.names.keys()];
    if (this.matches === null) return order;
    const { exact, all } = this.matches;
    const first = new Set(exact.size ? exact : all);
    const most = first.size + MOST_PARTNERS;
    for (const { truth, pred } of this.errors) {
      if (first.size >= most) break;
      if (!exact.size || exact.has(truth) || exact.has(pred)) first.add(truth).add(pred);
    }
    this.closest = first.size;
    const among = (wanted) => order.filter((position) => wanted.has(position));
    return [...new Set([...exact, ...among(first), ...among(all)])];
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
    return `${what}${shares.length ? `: ${shares.join(", ")}` : ""}.${this.#baselineInWords(truth, pred)}`;
  }

  #baselineInWords(truth, pred) {
    if (!this.before) return "";
    const [count, share] = ["count", "true"].map((measure) => amountIn(this.before, measure, truth, pred));
    if (truth === data.background) return ` The baseline has ${countText(count)}.`;
    if (Number.isNaN(share)) return " The baseline has none of that true class, so the change is undefined.";
    const lack = this.now.byTrue[truth] ? "" : "; with none of it here, the change is undefined";
    return ` The baseline has ${countText(count)}, ${shareText(share)} of the true class${lack}.`;
  }

  // The largest cell within `reach` of a point.
  largestNear({ row, column }, reach) {
    let best = -1;
    const [first, last] = [Math.max(Math.ceil(row - 0.5 - reach), 0), Math.floor(row - 0.5 + reach)];
    for (const cells of this.byRow.slice(first, last + 1)) {
      const isNear = (i) => i > best && Math.abs(this.columns[i] + 0.5 - column) <= reach;
      best = cells.findLast(isNear) ?? best;
    }
    return this.cells[best];
  }
}
