// Draws the part of the matrix that is in view.
import { Colours } from "./colours.js";
import { byId, data, element } from "./text.js";

const LINE = 13; // pixels that a name needs across its axis
const TITLE = 22;
const ROOM_FOR_NUMBERS = 12;
const ROOM_FOR_DETAIL = 57;
const NARROW = 480; // below it, long names leave the axes for a key
const ON_PAPER = 660;
const ABOVE_AND_BELOW = 90; // pixels of the window that the matrix leaves to its readout
const TINY = 4; // a smaller cell is drawn as a dot whose size follows its value
const FEWEST_IN_VIEW = 6;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Matrix {
  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.cursor = null;
    this.selected = null;
  }

  show(model) {
    const isSameOrder = this.model?.order.join() === model.order.join();
    this.model = model;
    this.size = model.order.length;
    if (!isSameOrder) this.look(0, 0, this.size > 40 ? (model.closest ?? this.size) : this.size);
    this.recolour();
  }

  recolour() {
    this.colours = new Colours(this.model);
    this.colours.showLegend(this.model);
    this.draw();
  }

  get narrowest() {
    return Math.min(FEWEST_IN_VIEW, this.size);
  }

  // The view is a square of `span` cells, from the row `top` and the column `left`.
  look(top, left, span) {
    this.span = clamp(span, this.narrowest, this.size);
    this.top = clamp(top, 0, this.size - this.span);
    this.left = clamp(left, 0, this.size - this.span);
  }

  zoom(factor, row = this.top + this.span / 2, column = this.left + this.span / 2) {
    const ratio = clamp(this.span / factor, this.narrowest, this.size) / this.span;
    this.look(row - (row - this.top) * ratio, column - (column - this.left) * ratio, this.span * ratio);
  }

  keepInView({ row, column }) {
    this.look(
      clamp(this.top, row + 1 - this.span, row),
      clamp(this.left, column + 1 - this.span, column),
      this.span,
    );
  }

  // In fractions of cells; null outside the square.
  pointAt({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    const [x, y] = [clientX - box.left - this.x, clientY - box.top - this.y];
    const isInside = Math.min(x, y) >= 0 && Math.max(x, y) < this.side && this.size > 0;
    return isInside ? { row: this.top + y / this.cell, column: this.left + x / this.cell } : null;
  }

  // Where cells are tiny, the largest one near the point.
  cellNear(point) {
    const near = this.cell < TINY && this.model.largestNear(point, TINY / this.cell);
    return near || this.model.cellAt(Math.floor(point.row), Math.floor(point.column));
  }

  drawSoon() {
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    this.#layOut();
    const { pen, x, y, side } = this;
    if (this.size) {
      this.#drawNames();
      pen.save();
      pen.beginPath();
      pen.rect(x, y, side, side);
      pen.clip();
      if (this.cell >= LINE) this.#drawGrid();
      this.#drawCells();
      pen.restore();
    } else {
      this.#write("No class matches the search.", x + side / 2, y + side / 2, "center", this.colours.quiet);
    }
    pen.strokeStyle = this.colours.line;
    pen.lineWidth = 1;
    pen.strokeRect(x - 0.5, y - 0.5, side + 1, side + 1);
    this.placeOutlines();
    this.onDraw?.();
  }

  #font(pixels) {
    this.pen.font = `${pixels}px system-ui, sans-serif`;
  }

  #layOut() {
    const { canvas, pen } = this;
    const isPrinting = document.documentElement.matches(".printing");
    const most = Math.min(420 + 30 * data.names.length, 800, Math.max(innerHeight - ABOVE_AND_BELOW, 320));
    canvas.style.maxWidth = isPrinting ? "" : `${most}px`;
    const width = isPrinting ? ON_PAPER : canvas.clientWidth || 600;
    this.namePixels = data.names.length <= 12 ? 14 : 11;
    this.#font(this.namePixels);
    const length = (position) => data.names[position].length;
    const longest = this.model.order.reduce((a, b) => (length(b) > length(a) ? b : a), this.model.order[0]);
    const roomFor = (text) => Math.ceil(pen.measureText(text).width + 6);
    this.hasKey = width < NARROW && roomFor(data.names[longest] ?? "") > width / 5;
    this.nameRoom = Math.min(roomFor(this.hasKey ? this.size : (data.names[longest] ?? "")), width / 5);
    this.x = TITLE + this.nameRoom + 8;
    this.side = width - this.x - 6;
    this.cell = this.side / Math.max(this.span, 1);
    this.isUpright = this.side / Math.max(this.size, 1) >= this.nameRoom + 4;
    this.y = TITLE + (this.isUpright ? LINE : this.nameRoom) + 8;
    const sharpness = Math.max(window.devicePixelRatio, 2);
    canvas.width = Math.round(width * sharpness);
    canvas.height = Math.round((this.y + this.side + 6) * sharpness);
    pen.scale(sharpness, sharpness);
    pen.textBaseline = "middle";
    this.#font(this.namePixels);
  }

  #write(text, x, y, align, colour, isTurned = false) {
    const { pen } = this;
    pen.save();
    Object.assign(pen, { textAlign: align, fillStyle: colour });
    pen.translate(x, y);
    if (isTurned) pen.rotate(-Math.PI / 2);
    pen.fillText(text, 0, 0);
    pen.restore();
  }

  #shortened(name) {
    const letters = [...name];
    let [text, kept] = [name, Math.min(letters.length, 60)];
    while (kept > 1 && this.pen.measureText(text).width > this.nameRoom) {
      kept -= 1; // from the middle, since names often differ only at one end
      const end = Math.floor(kept / 3);
      text = `${letters.slice(0, kept - end).join("")}…${letters.slice(letters.length - end).join("")}`;
    }
    return text;
  }

  #xOf(column) {
    return this.x + (column - this.left) * this.cell;
  }

  #yOf(row) {
    return this.y + (row - this.top) * this.cell;
  }

  #drawNames() {
    const { colours, model, x, y, side } = this;
    const steps = [1, 10, 100, 1000, 10000].flatMap((power) => [power, 2 * power, 5 * power]);
    const step = this.cell >= LINE - 2 ? 1 : steps.find((each) => each * this.cell >= 2 * LINE);
    const visible = (start) => {
      const places = [];
      for (
        let place = Math.ceil((start - 0.5) / step) * step;
        place + 0.5 <= start + this.span;
        place += step
      ) {
        places.push(place);
      }
      return places;
    };
    const name = (place) => (this.hasKey ? `${place + 1}` : this.#shortened(data.names[model.order[place]]));
    const keyed = this.hasKey ? [...new Set([...visible(this.top), ...visible(this.left)])] : [];
    const entry = (place) =>
      element("li", { value: place + 1 }, element("bdi", {}, data.names[model.order[place]]));
    byId("key").replaceChildren(...keyed.sort((a, b) => a - b).map(entry));
    const ink = (place) => (step === 1 && model.isMatch(model.order[place]) ? colours.ink : colours.quiet);
    for (const row of visible(this.top))
      this.#write(name(row), x - 6, this.#yOf(row + 0.5), "right", ink(row));
    for (const column of visible(this.left)) {
      const [from, align] = this.isUpright ? [y - 12, "center"] : [y - 6, "left"];
      this.#write(name(column), this.#xOf(column + 0.5), from, align, ink(column), !this.isUpright);
    }
    const titles = data.rowsAreTrue ? ["True class", "Predicted class"] : ["Predicted class", "True class"];
    this.#font(13);
    this.#write(titles[0], 9, y + side / 2, "center", colours.quiet, true);
    this.#write(titles[1], x + side / 2, 9, "center", colours.quiet);
  }

  #drawGrid() {
    const { pen, x, y, side } = this;
    pen.fillStyle = this.colours.line;
    for (let line = 0; line <= this.span; line++) {
      pen.fillRect(x, this.#yOf(Math.ceil(this.top) + line) - 0.25, side, 0.5);
      pen.fillRect(this.#xOf(Math.ceil(this.left) + line) - 0.25, y, 0.5, side);
    }
  }

  // The smallest first. Of those at one pixel, the largest would hide the rest.
  #cellsInView() {
    const { model, top, left, span, cell: width } = this;
    const pixels = Math.ceil(this.side + 2 * width) + 1;
    const isTaken = new Uint8Array(pixels ** 2);
    const isSeen = (cell) => {
      const { row, column } = model.placeOf(cell);
      const [down, across] = [row + 1 - top, column + 1 - left];
      if (Math.min(down, across) <= 0 || Math.max(down, across) >= span + 1) return false;
      const pixel = Math.floor(down * width) * pixels + Math.floor(across * width);
      if (isTaken[pixel]) return false;
      isTaken[pixel] = 1;
      return true;
    };
    return model.cells.largest(Infinity, isSeen).reverse();
  }

  #drawCells() {
    const { pen, model, colours, cell: width } = this;
    const gap = width >= LINE ? 0.5 : 0;
    const isRoomy = width >= ROOM_FOR_DETAIL;
    this.#font(clamp(width / (isRoomy ? 4.8 : 2.9), 8, 20));
    pen.textAlign = "center";
    for (const cell of this.#cellsInView()) {
      const { row, column } = model.placeOf(cell);
      const [x, y, { fill, ink }] = [this.#xOf(column + 0.5), this.#yOf(row + 0.5), colours.of(cell)];
      const dot =
        cell.truth === cell.pred ? 2 : 1.5 + 6.5 * colours.strength(cell) ** 0.75 * (this.side / 600);
      const side = width < TINY ? Math.max(width, dot) : width - 2 * gap;
      pen.fillStyle = fill;
      pen.fillRect(x - side / 2, y - side / 2, side, side);
      if (width >= ROOM_FOR_NUMBERS) {
        pen.fillStyle = ink;
        pen.fillText(
          model.valueText(cell.value, !isRoomy || Math.abs(cell.value) >= 1e6),
          x,
          y + 1,
          width - (width < 26 ? 1.5 : 3),
        );
      }
    }
  }

  // They lie over the canvas, so that moving them redraws no cell.
  placeOutlines() {
    for (const name of ["selected", "cursor"]) {
      const [cell, outline] = [this[name], byId(name)];
      const { row, column } = cell && this.model.isShown(cell) ? this.model.placeOf(cell) : {};
      const [x, y, side] = [this.#xOf(column + 0.5), this.#yOf(row + 0.5), Math.max(this.cell, 10)];
      outline.hidden = !(
        Math.min(x - this.x, y - this.y) >= 0 && Math.max(x - this.x, y - this.y) <= this.side
      );
      const [left, top] = [this.canvas.offsetLeft + x - side / 2, this.canvas.offsetTop + y - side / 2];
      Object.assign(outline.style, {
        left: `${left}px`,
        top: `${top}px`,
        width: `${side}px`,
        height: `${side}px`,
      });
    }
  }
}
