// Lists of cells, held as numbers: millions of objects would stall the page at each collection.
import { data } from "./text.js";

export const keyOf = (truth, pred) => truth * data.names.length + pred;
export const truthOf = (key) => Math.floor(key / data.names.length);
export const predOf = (key) => key % data.names.length;

// `stored` has its keys in ascending order.
export function countIn(stored, key) {
  let [low, high] = [0, stored.key.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (stored.key[middle] < key) low = middle + 1;
    else high = middle;
  }
  return stored.key[low] === key ? stored.count[low] : 0;
}

export class Cells {
  constructor(keys, values) {
    Object.assign(this, { keys, values, length: keys.length });
  }

  // Those with a value. The smallest come first, so that the largest are drawn on top.
  static bySize(keys, valueAt) {
    const values = Float64Array.from(keys).map((key) => valueAt(truthOf(key), predOf(key)));
    const order = keys.map((_, i) => i).filter((i) => values[i]);
    order.sort((a, b) => Math.abs(values[a]) - Math.abs(values[b]) || keys[b] - keys[a]);
    return new Cells(keys, values).#picked(order);
  }

  #picked(places) {
    const [keys, values] = [new Int32Array(places.length), new Float64Array(places.length)];
    places.forEach((place, i) => {
      keys[i] = this.keys[place];
      values[i] = this.values[place];
    });
    return new Cells(keys, values);
  }

  get(i) {
    if (!(i >= 0 && i < this.length)) return undefined;
    const [truth, pred, value] = [truthOf(this.keys[i]), predOf(this.keys[i]), this.values[i]];
    // More hits are good, and so are fewer errors.
    return { truth, pred, value, isGood: (truth === pred) === value > 0 };
  }

  filter(isWanted) {
    const places = [];
    for (let i = 0; i < this.length; i++) if (isWanted(this.get(i))) places.push(i);
    return this.#picked(places);
  }

  // The last come first.
  largest(most, isWanted) {
    const found = [];
    for (let i = this.length - 1; i >= 0 && found.length < most; i--) {
      const cell = this.get(i);
      if (isWanted(cell)) found.push(cell);
    }
    return found;
  }
}
