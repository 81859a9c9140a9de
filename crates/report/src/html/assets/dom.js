// Building elements. Text only ever becomes a text node, so no name can become markup.

/** @typedef {Node | string | false | null | undefined} Child */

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

/** @param {string} text @param {() => void} action @param {string} [label] for a button that shows only a sign */
export function button(text, action, label) {
  const element = Object.assign(el("button", "", text), { type: "button", onclick: action });
  return label ? Object.assign(element, { title: label, ariaLabel: label }) : element;
}

/** @param {string} id @param {string} title @param {Child[]} tools @param {Child[]} children */
export function section(id, title, tools, ...children) {
  const bar = el("div", "bar", el("h2", "", title), ...tools);
  return Object.assign(el("section", "", bar, ...children), { id, tabIndex: -1 });
}

/** @param {string} prompt @param {(query: string) => void} action */
export function searchBox(prompt, action) {
  const box = Object.assign(el("input"), { type: "search", placeholder: prompt, ariaLabel: prompt });
  box.oninput = () => action(box.value.trim());
  return box;
}

/** A name matches if it holds every word of the query. @param {string} query */
export function matcher(query) {
  const words = query.toLowerCase().split(/[\s*]+/);
  return (/** @type {string} */ name) => words.every((word) => name.toLowerCase().includes(word));
}

/** @param {Child[][]} facts each a key and its value */
export function factList(facts) {
  return el("dl", "", ...facts.flatMap(([key, ...value]) => [el("dt", "", key), el("dd", "", ...value)]));
}

/** A name on one line, whole in its tooltip. @param {string} name @param {string} [colour] */
export function nameLabel(name, colour) {
  const swatch = el("i", "swatch");
  swatch.style.background = colour ?? "";
  return Object.assign(el("span", "name", colour && swatch, name), { title: name });
}

/** A bar whose full width stands for 100%. @param {number} fraction @param {string} colour */
export function meter(fraction, colour) {
  const fill = el("i");
  Object.assign(fill.style, { width: `${100 * Math.max(0, Math.min(1, fraction))}%`, background: colour });
  return el("span", "meter", fill);
}

/** One of our own sentences, with what is in backticks as code. @param {string} text */
export function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? el("code", "", part) : part));
}

/** @param {string} id */
export function readBlock(id) {
  return JSON.parse(document.getElementById(`${id}-data`)?.textContent ?? "");
}
