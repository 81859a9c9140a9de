// Building elements. Text only ever becomes a text node, so no name can become markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {[value: number, text: string]} Figure */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function el(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.flatMap((child) => child || []));
  return element;
}

/** @param {string} text @param {() => void} action */
export function button(text, action) {
  return Object.assign(el("button", "", text), { type: "button", onclick: action });
}

/** @param {string} id @param {string} title @param {Child[]} tools @param {Child[]} children */
export function section(id, title, tools, ...children) {
  const bar = el("div", "bar", el("h2", "", title), ...tools);
  return Object.assign(el("section", "", bar, ...children), { id });
}

/** @param {string} prompt @param {(matches: (name: string) => boolean, query: string) => void} action */
export function searchBox(prompt, action) {
  const box = Object.assign(el("input"), { type: "search", placeholder: prompt, ariaLabel: prompt });
  box.oninput = () => {
    const words = box.value.toLowerCase().split(/[\s*]+/);
    action((name) => words.every((word) => name.toLowerCase().includes(word)), box.value.trim());
  };
  return box;
}

/** @param {string[][]} facts pairs of a key and a value */
export function factList(facts) {
  return el("dl", "", ...facts.flatMap(([key, value]) => [el("dt", "", key), el("dd", "", value)]));
}

/** @param {string} name @param {string} colour */
export function swatched(name, colour) {
  const swatch = el("i", "swatch");
  swatch.style.background = colour;
  return [swatch, name];
}

const tip = Object.assign(el("div", "card"), { id: "tip", hidden: true });

/** @typedef {{title: string, facts: string[][]}} Tip */

/**
 * Shows what `describe` says of the point under the pointer.
 * @param {HTMLElement} target
 * @param {(x: number, y: number) => Tip | undefined} describe
 */
export function withTip(target, describe) {
  target.addEventListener("pointermove", (event) => {
    const found = event.buttons ? undefined : describe(event.offsetX, event.offsetY);
    tip.hidden = !found;
    if (!found) return;
    tip.replaceChildren(el("b", "", found.title), factList(found.facts));
    document.body.append(tip);
    const below = event.clientY + 16;
    const fitsBelow = below + tip.offsetHeight < innerHeight;
    tip.style.left = "0";
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${fitsBelow ? below : event.clientY - tip.offsetHeight - 10}px`;
  });
  for (const type of ["pointerleave", "wheel"]) {
    target.addEventListener(type, () => (tip.hidden = true), { passive: true });
  }
}

/** @param {number} value @param {string[]} units @param {number} step */
export function scaled(value, units = ["", " k", " M", " G", " T", " P"], step = 1000) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return `${Number(value.toPrecision(3))}${units[unit]}`;
}

/** @param {number} ns */
export function duration(ns) {
  return scaled(ns, [" ns", " µs", " ms", " s"]);
}

/** A moment, to a precision of `step`. @param {number} ns @param {number} step */
export function moment(ns, step) {
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(Math.max(Math.abs(ns), step)) / 3)));
  const decimals = Math.max(0, 3 * power - Math.floor(Math.log10(Math.max(step, 1))));
  return `${(ns / 1000 ** power).toFixed(decimals)} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {number} count */
export function grouped(count) {
  return count.toLocaleString("en-US");
}
