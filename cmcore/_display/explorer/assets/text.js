// The page's data, numbers as text, and elements. Names reach the page only as text nodes.

export const byId = (id) => document.getElementById(id);

export const data = JSON.parse(byId("data").textContent);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// For a name inside a sentence, whose numbers and marks would otherwise follow its direction.
export const isolated = (name) => (/[\u0590-\u08ff\ufb1d-\ufefc]/.test(name) ? `\u2068${name}\u2069` : name);

const FULL = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const BRIEF = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 });

export function countText(count, isBrief = false) {
  if (isBrief && count >= 1e3) return BRIEF.format(count);
  return (count < 1 ? SMALL : FULL).format(count);
}

// It reads as 0 or 100 only if it is.
export function shareText(share, isBrief = false) {
  const step = isBrief ? 1 : 0.1;
  const percent = 100 * share;
  if (share === 0 || share === 1) return `${percent}%`;
  if (percent < step / 2) return `<${step}%`;
  if (percent >= 100 - step / 2) return `>${100 - step}%`;
  return `${percent.toFixed(isBrief ? 0 : 1)}%`;
}

export function signed(value, say) {
  const sign = value > 0 ? "+" : "−";
  return (value === 0 ? "" : sign) + say(Math.abs(value));
}

export const rateText = (rate) => (rate === null ? "–" : rate.toFixed(3).replace("-", "−"));

export function changeElement(tag, change) {
  if (change === null) return element(tag, {}, "–");
  const verdict = change > 0 ? "better" : "worse";
  return element(tag, { className: change === 0 ? "" : verdict }, signed(change, rateText));
}

// The positions of the names that a search matches, and of those that it spells out; or null.
export function matching(search) {
  const whole = search.trim().toLowerCase();
  const terms = whole
    .split(",")
    .map((term) => term.trim())
    .filter(Boolean);
  if (!terms.length) return null;
  const where = (isIt) => new Set([...data.names.keys()].filter((i) => isIt(data.names[i].toLowerCase())));
  const exact = where((name) => name === whole || terms.includes(name));
  return { exact, all: new Set([...exact, ...where((name) => terms.some((term) => name.includes(term)))]) };
}
