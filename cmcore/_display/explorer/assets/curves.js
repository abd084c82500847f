// One label's ROC and precision-recall curves, with a mark at the slider's threshold.
import { ratio } from "./counts.js";
import { byId, rateText } from "./text.js";

const [LEFT, TOP, SIDE] = [42, 22, 200];

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const placed = ([across, up]) => [LEFT + SIDE * across, TOP + SIDE * (1 - up)];
const isDefined = (point) => point.every((value) => value !== null);
const through = (points, kind) =>
  shape("path", { class: kind, d: `M${points.filter(isDefined).map(placed).join("L")}` });

function chart([title, across, up], points, mark, chance) {
  const words = (text, x, y, more) => shape("text", { x, y, "text-anchor": "middle", ...more }, text);
  const where = `${across} ${rateText(mark[0])}, ${up} ${rateText(mark[1])}`;
  const [cx, cy] = placed(mark);
  return shape(
    "svg",
    { viewBox: "0 0 252 258", role: "img", "aria-label": `${title}. At this threshold: ${where}.` },
    shape("rect", { x: LEFT, y: TOP, width: SIDE, height: SIDE }),
    words(title, LEFT + SIDE / 2, 13),
    words(across, LEFT + SIDE / 2, 253),
    words(up, -TOP - SIDE / 2, 11, { transform: "rotate(-90)" }),
    ...[0, 0.5, 1].flatMap((at) => [
      words(at, LEFT + SIDE * at, 236),
      words(at, 29, TOP + 4 + SIDE * (1 - at)),
    ]),
    through(chance, "chance"),
    through(points, "curve"),
    ...(isDefined(mark) ? [shape("circle", { cx, cy, r: 5 })] : []),
  );
}

export function showCurves(negatives, positives, stop) {
  const flagged = [[0, 0]];
  for (let row = negatives.length - 1; row >= 0; row--)
    flagged.push([flagged.at(-1)[0] + negatives[row], flagged.at(-1)[1] + positives[row]]);
  flagged.reverse();
  const [[others, trues]] = flagged;
  if (!others || !trues)
    return byId("curves").replaceChildren("Curves need both positive and negative samples.");
  const roc = flagged.map(([fp, tp]) => [fp / others, tp / trues]);
  const precise = flagged.map(([fp, tp]) => [tp / trues, ratio(tp, tp + fp)]);
  const share = trues / (trues + others);
  byId("curves").replaceChildren(
    chart(["ROC curve", "False positive rate", "Recall"], roc, roc[stop], [roc[0], roc.at(-1)]),
    chart(
      ["Precision-recall curve", "Recall", "Precision"],
      precise,
      precise[stop],
      [0, 1].map((x) => [x, share]),
    ),
  );
}
