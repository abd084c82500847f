// Hits and gains are blue, errors and losses orange, each the stronger the larger it is.
import { byId, data, element } from "./text.js";

const LEVELS = 64;
const FAINTEST = 0.11; // so that a cell that occurs is told from one that does not
const MOST_ON_ONE_SCALE = 6;

const channels = (hex) => [1, 3, 5].map((start) => Number.parseInt(hex.slice(start, start + 2), 16));

function luminance(rgb) {
  const [red, green, blue] = rgb.map((channel) => (channel / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function ramp(from, to) {
  const [start, end] = [channels(from), channels(to)];
  return Array.from({ length: LEVELS + 1 }, (_, level) => {
    const strength = FAINTEST + ((1 - FAINTEST) * level) / LEVELS;
    const rgb = start.map((channel, i) => Math.round(channel + (end[i] - channel) * strength));
    return { fill: `rgb(${rgb})`, ink: luminance(rgb) > 0.18 ? "#000000" : "#ffffff" };
  });
}

export class Colours {
  constructor(model) {
    const style = getComputedStyle(document.documentElement);
    for (const name of ["card", "ink", "quiet", "line", "good", "bad"]) {
      this[name] = style.getPropertyValue(`--${name}`).trim();
    }
    const { cells, order, controls, isChange } = model;
    const size = (cell) => Math.abs(cell?.value ?? 0);
    this.least = controls.log ? size(cells.get(0)) / 2 : 0;
    // Among many classes, a scale that reached the hits would leave the errors pale.
    const isShared = isChange || order.length <= MOST_ON_ONE_SCALE;
    this.scales = [false, true].map((isGood) => {
      const [largest] = cells.largest(1, (cell) => cell.isGood === isGood);
      const top = size(isShared ? cells.get(cells.length - 1) : largest);
      return { largest, top, steps: ramp(this.card, isGood ? this.good : this.bad) };
    });
  }

  strength(cell) {
    const [size, { top }] = [Math.abs(cell.value), this.scales[Number(cell.isGood)]];
    return this.least ? Math.log(size / this.least) / Math.log(top / this.least) : size / top;
  }

  of(cell) {
    return this.scales[Number(cell.isGood)].steps[Math.round(LEVELS * this.strength(cell))];
  }

  showLegend(model) {
    const usual = data.background === null ? ["Errors", "Correct"] : ["Missed, false or confused", "Matched"];
    const names = model.isChange ? ["Worse", "Better"] : usual;
    const entries = this.scales.flatMap(({ largest, steps }, i) => {
      if (!largest) return [];
      const bar = element("i", {});
      bar.style.background = `linear-gradient(to right, ${steps[0].fill}, ${this.of(largest).fill})`;
      const end = `up to ${model.sizeText(Math.abs(largest.value), true)}${this.least ? ", log" : ""}`;
      return [element("span", {}, names[i], bar, end)];
    });
    byId("legend").replaceChildren(...entries.reverse());
  }
}
