// The panel of the cell that is open: its examples, and all its ids.
import { byId, data, element } from "./text.js";

let everySample = null;

function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

async function allSamples() {
  const [listed, codes] = data.examples.packed.map(unpacked);
  const Codes = data.examples.codeBytes === 2 ? Int16Array : Int32Array;
  return [...(await listed.json()), new Codes(await codes.arrayBuffer())];
}

async function idsIn({ table, holds, view }) {
  everySample ??= allSamples();
  const [ids, views, codes] = await everySample;
  return ids.filter((_, i) => holds(codes[table * ids.length + i]) && (!view || views[i] === view));
}

function offerIds(cell) {
  const asText = (ids) => `${ids.join("\n")}\n`;
  byId("copied").textContent = "";
  byId("copy").onclick = async () => {
    const ids = await idsIn(cell);
    const copying = navigator.clipboard?.writeText(asText(ids)) ?? Promise.reject();
    const said = [() => `Copied ${ids.length}.`, () => "The browser does not allow that; use Download."];
    byId("copied").textContent = await copying.then(...said);
  };
  byId("download").onclick = async () => {
    const href = URL.createObjectURL(new Blob([asText(await idsIn(cell))], { type: "text/plain" }));
    element("a", { href, download: "ids.txt" }).click();
  };
}

function exampleItem(i) {
  const { id, score, place, preview } = data.examples;
  const [shown, item] = [preview?.[i], element("li", {})];
  if (shown?.image) item.append(element("img", { src: shown.image, alt: `Sample ${id[i]}` }));
  if (shown?.text) item.append(element("p", { dir: "auto" }, shown.text));
  item.append(element("bdi", { className: shown ? "quiet" : "" }, id[i]));
  const facts = [
    place && ` · at ${place[i].join(", ")}`,
    typeof score?.[i] === "number" && ` · score\u00a0${score[i]}`,
  ];
  item.append(...facts.filter(Boolean).map((fact) => element("span", { className: "quiet" }, fact)));
  return item;
}

// `holds` says whether a sample's code, in the cell's table, puts it in the cell.
export function showSamples(cell) {
  const { title, words, count, key, holds, view, isError, isListed = true } = cell;
  const { examples } = data;
  const isWanted = (i) =>
    examples.cell[i] === key &&
    (!examples.code || holds(examples.code[i])) &&
    (!view || examples.view[i] === view);
  const found = examples ? [...examples.id.keys()].filter(isWanted).slice(0, examples.most) : [];
  const hasIds = (isListed && examples?.listed === "all") || (isError && examples?.listed === "errors");
  let note = "";
  if (count && examples && found.length < count) {
    const areScored = data.cuts || typeof examples.score?.[found[0]] === "number";
    const which = areScored ? `${found.length} most confident` : `first ${found.length}`;
    note = found.length ? ` Here are the ${which}.` : " The page had no room for its examples.";
  } else if (count && !examples && data.unit !== "weight")
    note = " The page has no ids of samples, so it cannot show which.";
  byId("cell").hidden = false;
  byId("cell-title").replaceChildren(...title);
  byId("cell-text").textContent = words + note;
  byId("ids").hidden = !(count && hasIds);
  offerIds(cell);
  byId("examples").replaceChildren(...found.map(exampleItem));
  byId("examples").hidden = !found.length;
  byId("examples").scrollTop = 0;
}
