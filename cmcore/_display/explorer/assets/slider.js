// The threshold, which can be slid or typed. With one for each label, it is the open label's.
import { byId, data } from "./text.js";

const isShared = !Array.isArray(data.start);
export const stops = data.names.map((_, label) => (isShared ? data.start : data.start[label]));
let shownLabel = 0;
let typed = null; // a threshold that gives the same counts as the stop

// The stop of a typed threshold. The page has counts only at its stops, so it may be the nearest.
function stopAt(value) {
  const cuts = data.cuts.map(Number);
  const within = data.spans?.findIndex(([low, high]) => Number(low) < value && value <= Number(high)) ?? -1;
  if (within >= 0) return { stop: within, isExact: true };
  const gaps = cuts.map((cut) => (cut === value ? 0 : Math.abs(cut - value)));
  const stop = gaps.indexOf(Math.min(...gaps));
  return { stop, isExact: cuts[stop] === value };
}

// Takes in any move of the slider, shows the threshold of `label`, and gives its text.
export function followSlider(label) {
  const slider = byId("threshold");
  if (isShared) stops.fill(slider.valueAsNumber);
  else stops[shownLabel] = slider.valueAsNumber;
  shownLabel = label;
  slider.value = stops[label];
  if (typed?.stop !== stops[label]) typed = null;
  const cut = typed?.isExact ? typed.text : data.cuts[stops[label]];
  byId("cut").value = cut;
  byId("cut-note").textContent =
    typed && !typed.isExact ? `The page has no counts at ${typed.text}; this is the nearest.` : "";
  if (!isShared) byId("cut-name").textContent = `Threshold of ${data.names[label]}`;
  slider.setAttribute("aria-valuetext", cut);
  return cut;
}

export function startSlider(refresh) {
  byId("slider").hidden = false;
  Object.assign(byId("threshold"), { max: data.cuts.length - 1, defaultValue: stops[0] });
  byId("cut").onchange = () => {
    const text = byId("cut").value.trim().replace(",", ".");
    if (text && !Number.isNaN(Number(text))) {
      typed = { text, ...stopAt(Number(text)) };
      byId("threshold").value = typed.stop;
    }
    refresh();
  };
}
