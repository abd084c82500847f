// From the stored cells and the controls to what is shown: an order of classes, and valued cells.
import { Cells, countIn, keyOf, predOf, truthOf } from "./cells.js";
import { countText, data, isolated, matching, shareText, signed } from "./text.js";

const MOST_PARTNERS = 12;
const PLURALS = { sample: "samples", box: "boxes", span: "spans" };
const tables = new WeakMap();

const involves = (classes, { truth, pred }) => classes.has(truth) || classes.has(pred);

function tableOf(stored) {
  if (!tables.has(stored)) {
    const [byTrue, byPred] = [0, 1].map(() => new Float64Array(data.names.length));
    stored.key.forEach((key, i) => {
      byTrue[truthOf(key)] += stored.count[i];
      byPred[predOf(key)] += stored.count[i];
    });
    tables.set(stored, { ...stored, byTrue, byPred });
  }
  return tables.get(stored);
}

// A share of no samples is NaN.
function amountIn(table, measure, truth, pred) {
  const count = countIn(table, keyOf(truth, pred));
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
    this.isChange = Boolean((controls.change || controls.worse) && this.before);
    this.matches = matching(controls.search);

    const gone = this.isChange ? this.before.key.filter((key) => !countIn(this.now, key)) : [];
    this.valued = Cells.bySize(this.now.key.concat(gone), (truth, pred) => this.valueAt(truth, pred));
    if (this.isChange && controls.worse) this.valued = this.valued.filter((cell) => !cell.isGood);
    this.order = this.#ordered();
    this.places = new Int32Array(data.names.length).fill(-1);
    for (const [place, position] of this.order.entries()) this.places[position] = place;
    this.cells = this.valued.filter(
      (cell) => this.isShown(cell) && !(controls.hide && cell.truth === cell.pred),
    );
    this.byRow = this.order.map(() => []);
    this.columns = new Int32Array(this.cells.length);
    for (let i = 0; i < this.cells.length; i++) {
      const { row, column } = this.placeOf(this.cells.get(i));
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

  // The largest, of the class at `position`, or else of what the search matches, exactly first.
  errors(most, position = null) {
    const of = (isAbout) => this.valued.largest(most, (cell) => cell.truth !== cell.pred && isAbout(cell));
    if (position !== null) return of((cell) => cell.truth === position || cell.pred === position);
    if (this.matches === null) return of(() => true);
    const { exact, all } = this.matches;
    const others = of((cell) => involves(all, cell) && !involves(exact, cell));
    return [...of((cell) => involves(exact, cell)), ...others].slice(0, most);
  }

  // A search also shows what its matches are most confused with. Exact ones and theirs come first.
  #ordered() {
    const order = this.controls.cluster ? data.cluster : [...data.names.keys()];
    if (this.matches === null) return order;
    const { exact, all } = this.matches;
    const sought = exact.size ? exact : all;
    const first = new Set(sought);
    for (let i = this.valued.length - 1; i >= 0 && first.size < sought.size + MOST_PARTNERS; i--) {
      const cell = this.valued.get(i);
      if (involves(sought, cell)) first.add(cell.truth).add(cell.pred);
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
    const [meant, said] = [truth, pred].map((position) => `“${isolated(data.names[position])}”`);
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
    return this.cells.get(best);
  }
}
