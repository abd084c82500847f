// Moves about the matrix, by pointer and by keyboard.
import { byId } from "./text.js";

const HINT = "Point at a cell to read it, and click to open it.";
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const SHORTEST_DRAG = { touch: 10, other: 4 };
const FINGER = 32; // pixels that a cell needs to be tapped

export function pointTo(matrix, cell) {
  matrix.cursor = cell && matrix.model.isShown(cell) ? cell : null;
  byId("readout").textContent = matrix.cursor ? matrix.model.inWords(cell) : HINT;
  matrix.placeOutlines();
}

function zoomBy(matrix, factor) {
  const place = matrix.cursor && matrix.model.placeOf(matrix.cursor);
  matrix.zoom(factor, ...(place ? [place.row + 0.5, place.column + 0.5] : []));
  matrix.drawSoon();
}

function followKeys(matrix, open) {
  const corner = () => matrix.model.cellAt(Math.ceil(matrix.top), Math.ceil(matrix.left));
  const bringIntoView = () => {
    for (const id of ["matrix", "readout", "cursor"]) byId(id).scrollIntoView({ block: "nearest" });
  };
  matrix.canvas.addEventListener("focus", () => {
    if (matrix.size) pointTo(matrix, matrix.cursor ?? corner());
    // After the browser's own scrolling, and never under a pointer.
    if (matrix.canvas.matches(":focus-visible")) requestAnimationFrame(bringIntoView);
  });
  matrix.canvas.addEventListener("keydown", (event) => {
    if (!matrix.size || event.ctrlKey || event.metaKey || event.altKey) return;
    const cell = matrix.cursor ?? corner();
    const factor = { "+": 2, "=": 2, "-": 0.5, 0: 1 / matrix.size }[event.key];
    if (event.key in MOVES) {
      const { row, column } = matrix.model.placeOf(cell);
      const moved = (place, by) =>
        Math.min(Math.max(place + by * (event.shiftKey ? 10 : 1), 0), matrix.size - 1);
      const place = { row: moved(row, MOVES[event.key][0]), column: moved(column, MOVES[event.key][1]) };
      if (matrix.span < matrix.size) {
        matrix.keepInView(place);
        matrix.draw();
      }
      pointTo(matrix, matrix.model.cellAt(place.row, place.column));
    } else if (event.key === "Enter" || event.key === " ") open(cell);
    else if (event.key === "Escape") open(null);
    else if (factor) zoomBy(matrix, factor);
    else return;
    event.preventDefault();
    bringIntoView();
  });
}

function followPointer(matrix, open) {
  const { canvas } = matrix;
  let drag = null;
  const cellUnder = (event) => {
    const point = matrix.pointAt(event);
    return point && matrix.cellNear(point);
  };
  const fingers = new Map();
  const spread = () => {
    const [a, b] = fingers.values();
    const middle = { clientX: (a.clientX + b.clientX) / 2, clientY: (a.clientY + b.clientY) / 2 };
    return { middle, size: Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1 };
  };
  const pinch = (event) => {
    const before = spread().size;
    fingers.set(event.pointerId, event);
    const point = matrix.pointAt(spread().middle);
    matrix.zoom(spread().size / before, point?.row, point?.column);
    matrix.drawSoon();
  };
  canvas.addEventListener("pointerdown", (event) => {
    fingers.set(event.pointerId, event);
    const start = { x: event.clientX, y: event.clientY, top: matrix.top, left: matrix.left, hasMoved: false };
    drag = fingers.size === 1 ? start : null;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (fingers.size === 2) return pinch(event);
    if (!drag) return pointTo(matrix, cellUnder(event) ?? matrix.selected);
    fingers.set(event.pointerId, event);
    const [across, down] = [event.clientX - drag.x, event.clientY - drag.y];
    drag.hasMoved ||= Math.hypot(across, down) > (SHORTEST_DRAG[event.pointerType] ?? SHORTEST_DRAG.other);
    if (!drag.hasMoved) return;
    matrix.look(drag.top - down / matrix.cell, drag.left - across / matrix.cell, matrix.span);
    matrix.drawSoon();
  });
  const lift = (event) => {
    fingers.delete(event.pointerId);
    drag = null;
  };
  canvas.addEventListener("pointerup", (event) => {
    const cell = drag && !drag.hasMoved && cellUnder(event);
    lift(event);
    if (!cell) return;
    open(cell);
    // So that the next tap can hit the cell that was meant.
    if (event.pointerType === "touch" && matrix.cell < FINGER) zoomBy(matrix, FINGER / matrix.cell);
  });
  canvas.addEventListener("pointercancel", lift);
  canvas.addEventListener("pointerleave", () => pointTo(matrix, matrix.selected));
  const zoomAt = (event, factor) => {
    const point = matrix.pointAt(event);
    if (!point) return;
    event.preventDefault();
    matrix.zoom(factor, point.row, point.column);
    matrix.drawSoon();
  };
  canvas.addEventListener("dblclick", (event) => zoomAt(event, 3));
  // The plain wheel scrolls the page. A touchpad's pinch arrives with Ctrl.
  const onWheel = (event) => (event.ctrlKey || event.metaKey) && zoomAt(event, 2 ** (-event.deltaY / 150));
  canvas.addEventListener("wheel", onWheel, { passive: false });
}

export function navigate(matrix, open) {
  followKeys(matrix, open);
  followPointer(matrix, open);
  byId("zoom-in").onclick = () => zoomBy(matrix, 2);
  byId("zoom-out").onclick = () => zoomBy(matrix, 0.5);
  byId("zoom-fit").onclick = () => zoomBy(matrix, 1 / matrix.size);
  matrix.onDraw = () => {
    matrix.canvas.classList.toggle("zoomed", matrix.span < matrix.size);
    byId("zoom").hidden = matrix.size === matrix.narrowest;
  };
}
