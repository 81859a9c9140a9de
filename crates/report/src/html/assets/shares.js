// A whole, divided into named shares: a bar and its legend.
import { el, nameLabel } from "./dom.js";
import { duration, percent } from "./format.js";
import { NEUTRAL } from "./plot.js";

/** @typedef {{label: import("./dom.js").Child, name: string, colour: string, ns: number, time: string, share: string}} Share */

/** In the order of the parts of a step: the GPU's work is cool, and its waiting warm. */
const PART_COLOURS = ["#5b8def", "#58c4d8", "#b197f0", "#8f9bd8", "#e5645a", "#a9b3c3", "#c9a088", "#d9b98a", "#f5a55a", "#e98197", "#dcc353"];

/** What the shares leave of the whole is drawn grey. @param {Share[]} shares @param {number} wholeNs */
export function shareBar(shares, wholeNs) {
  const pieces = shares.map(({ name, colour, ns }) => {
    const piece = Object.assign(el("i"), { title: name });
    Object.assign(piece.style, { width: `${(100 * ns) / wholeNs}%`, background: colour });
    return piece;
  });
  const bar = el("div", "shares", ...pieces);
  bar.style.background = NEUTRAL;
  const legend = shares.map(({ label, time, share }) => el("div", "leader", label, el("span", "figure faint", time), el("span", "figure", share)));
  return [bar, ...legend];
}

/** What filled a step. @param {number[]} parts @param {string[]} names */
export function partsBar(parts, names) {
  const whole = parts.reduce((sum, ns) => sum + ns, 0);
  const shares = parts.map((ns, index) => {
    const [name, colour] = [names[index], PART_COLOURS[index] ?? NEUTRAL];
    const label = nameLabel(name, colour);
    label.classList.add("words");
    return { label, name, colour, ns, time: duration(ns), share: percent(ns, whole) };
  });
  return shareBar(shares.filter(({ ns }) => ns > 0 && ns >= whole / 1000).sort((a, b) => b.ns - a.ns), whole);
}
