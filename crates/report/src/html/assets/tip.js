// Tips on plots, for the pointer and for the keys.
import { el, factList } from "./dom.js";

/** @typedef {{title: string, facts: string[][]}} Tip */

const tipBox = Object.assign(el("div", "card"), { id: "tip", role: "status", hidden: true });

/** @param {Tip | undefined} tip @param {number} x in the window @param {number} y */
function showTip(tip, x = 0, y = 0) {
  tipBox.hidden = !tip;
  if (!tip) return;
  tipBox.replaceChildren(el("b", "", tip.title), factList(tip.facts));
  if (!tipBox.isConnected) document.body.append(tipBox);
  const fitsBelow = y + 16 + tipBox.offsetHeight < innerHeight;
  tipBox.style.left = "0";
  tipBox.style.left = `${Math.max(0, Math.min(x + 12, innerWidth - tipBox.offsetWidth - 20))}px`;
  tipBox.style.top = `${fitsBelow ? y + 16 : y - tipBox.offsetHeight - 10}px`;
}

/**
 * Shows what `describe` says of the point under the pointer.
 * @param {HTMLElement} target
 * @param {(x: number, y: number) => Tip | undefined} describe
 */
export function withTip(target, describe) {
  target.addEventListener("pointermove", (event) => {
    showTip(event.buttons ? undefined : describe(event.offsetX, event.offsetY), event.clientX, event.clientY);
  });
  for (const type of ["pointerleave", "pointerdown", "wheel", "blur"]) {
    target.addEventListener(type, () => showTip(undefined), { passive: true });
  }
}

/**
 * @typedef {object} Marks The numbered things that a plot shows.
 * @property {number} count
 * @property {(x: number, y: number) => number | undefined} at
 * @property {(index: number) => number[]} place
 * @property {(index: number) => Tip} tip
 * @property {(index: number) => void} [choose] on a click or Enter
 * @property {(index: number, key: string) => number | undefined} [neighbour] by default the marks are in a row
 * @property {() => number} [first] where the keys start
 */

/** Lets the pointer and the arrow keys visit the marks of a plot. @param {HTMLElement} canvas @param {Marks} marks */
export function explorable(canvas, marks) {
  const cursor = Object.assign(el("i", "cursor"), { hidden: true });
  /** @type {number | undefined} */
  let current;
  /** @param {number} index @param {string} key */
  const inRow = (index, key) => {
    const steps = { ArrowLeft: -1, ArrowRight: 1, PageUp: -20, PageDown: 20, Home: -Infinity, End: Infinity };
    const step = new Map(Object.entries(steps)).get(key);
    return step && Math.max(0, Math.min(marks.count - 1, index + step));
  };
  withTip(canvas, (x, y) => {
    const index = marks.at(x, y);
    return index === undefined ? undefined : marks.tip(index);
  });
  canvas.tabIndex = 0;
  canvas.onclick = ({ offsetX, offsetY }) => {
    current = marks.at(offsetX, offsetY);
    if (current !== undefined) marks.choose?.(current);
  };
  canvas.onblur = () => (cursor.hidden = true);
  canvas.onkeydown = (event) => {
    const from = current ?? marks.first?.() ?? 0;
    const next = event.key === "Enter" ? from : (marks.neighbour ?? inRow)(from, event.key);
    if (next === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    current = next;
    if (event.key === "Enter") marks.choose?.(current);
    const [[x, y], { left, top }] = [marks.place(current), canvas.getBoundingClientRect()];
    Object.assign(cursor, { hidden: false }).style.translate = `${x}px ${y}px`;
    showTip(marks.tip(current), left + x, top + y);
  };
  return el("div", "explorable", canvas, cursor);
}
