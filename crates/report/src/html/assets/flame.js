// The flame graph of zones, outermost at the top.
import { button, duration, el, grouped, section, withTip } from "./dom.js";
import { ON_COLOUR, colourOf, fitText, plot } from "./plot.js";
import { ZONE_COLOUR } from "./timeline.js";

/** @typedef {[parent: number, name: string, isZone: boolean, ns: number, text: string]} FlameNode */
/** @typedef {{nodes: FlameNode[], omitted: number}} Flame */

const LEVEL = 21;

/** @param {FlameNode[]} nodes */
function layOut(nodes) {
  /** @type {{name: string, isZone: boolean, ns: number, text: string, depth: number, start: number, used: number}[]} */
  const boxes = [];
  for (const [place, name, isZone, ns, text] of nodes) {
    const parent = boxes[place];
    const [depth, start] = parent ? [parent.depth + 1, parent.start + parent.used] : [0, 0];
    if (parent) parent.used += ns;
    boxes.push({ name, isZone, ns, text, depth, start, used: 0 });
  }
  return boxes;
}

/** Each zone as wide as the work inside, which idle time may dwarf. @param {FlameNode[]} nodes @returns {FlameNode[]} */
function workOnly(nodes) {
  const sums = nodes.map(([, , isZone, ns]) => (isZone ? 0 : ns));
  for (let index = nodes.length - 1; index > 0; index--) sums[nodes[index][0]] += sums[index];
  return nodes.map(([parent, name, isZone, , text], index) => [parent, name, isZone, sums[index], isZone ? `${duration(sums[index])} of work` : text]);
}

/** @param {Flame} flame */
export function flameSection({ nodes, omitted }) {
  const [whole, work] = [layOut(nodes), layOut(workOnly(nodes))];
  let boxes = whole;
  let focus = boxes[0];
  const levels = boxes.reduce((most, { depth }) => Math.max(most, depth + 1), 0);
  const { canvas, redraw } = plot("Flame graph", levels * LEVEL, ({ pen, width }) => {
    for (const { name, isZone, ns, text, depth, start } of boxes) {
      const [from, to] = [start, start + ns].map((edge) => Math.max(0, Math.min(1, (edge - focus.start) / focus.ns)) * width);
      if (to <= from) continue;
      pen.globalAlpha = depth < focus.depth ? 0.5 : 1;
      pen.fillStyle = isZone ? ZONE_COLOUR : colourOf(name);
      pen.fillRect(from, depth * LEVEL, to - from - (to - from > 3 ? 1 : 0), LEVEL - 1);
      pen.fillStyle = ON_COLOUR;
      fitText(pen, `${name}  ·  ${text}`, from + 5, (depth + 0.5) * LEVEL, to - from - 10);
    }
  });
  /** @param {number} x @param {number} y */
  const boxAt = (x, y) => {
    const at = focus.start + (x / canvas.clientWidth) * focus.ns;
    return boxes.find(({ depth, start, ns }) => depth === Math.floor(y / LEVEL) && start <= at && at < start + ns);
  };
  withTip(canvas, (x, y) => {
    const box = boxAt(x, y);
    return box && { title: box.name, facts: [["time", box.text], ["of all", `${((100 * box.ns) / boxes[0].ns).toFixed(1)}%`]] };
  });
  /** @param {typeof focus | undefined} box */
  const focusOn = (box) => {
    focus = box ?? focus;
    redraw();
  };
  canvas.onclick = ({ offsetX, offsetY }) => focusOn(boxAt(offsetX, offsetY));
  const left = omitted ? ` The ${grouped(omitted)} narrowest are left out.` : "";
  const help = `Zones, and under each the work inside it; a gap is time in which that zone ran nothing. Click a box to widen it.${left}`;
  const reset = button("All", () => focusOn(boxes[0]));
  const toggle = button("Work only", () => {
    boxes = boxes === whole ? work : whole;
    toggle.ariaPressed = String(boxes === work);
    focusOn(boxes[0]);
  });
  // Without all the leaves, their sums would be too small.
  return section("flame", "Flame graph", [!omitted && work[0].ns > 0 && toggle, reset], el("div", "card padded", canvas), el("p", "faint", help));
}
