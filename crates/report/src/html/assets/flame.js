// The flame graph of zones, outermost at the top.
import { button, el, grouped, section, withTip } from "./dom.js";
import { ON_COLOUR, colourOf, fitText, plot } from "./plot.js";
import { ZONE_COLOUR } from "./timeline.js";

/** @typedef {[parent: number, name: string, isZone: boolean, ns: number, text: string]} FlameNode */
/** @typedef {{nodes: FlameNode[], omitted: number}} Flame */

const LEVEL = 21;

/** @param {Flame} flame */
export function flameSection({ nodes, omitted }) {
  /** @type {{name: string, isZone: boolean, ns: number, text: string, depth: number, start: number, used: number}[]} */
  const boxes = [];
  for (const [place, name, isZone, ns, text] of nodes) {
    const parent = boxes[place];
    const [depth, start] = parent ? [parent.depth + 1, parent.start + parent.used] : [0, 0];
    if (parent) parent.used += ns;
    boxes.push({ name, isZone, ns, text, depth, start, used: 0 });
  }
  let focus = boxes[0];
  const levels = boxes.reduce((most, { depth }) => Math.max(most, depth + 1), 0);
  const { canvas, redraw } = plot("Flame graph", levels * LEVEL, ({ pen, width }) => {
    for (const { name, isZone, ns, text, depth, start } of boxes) {
      const [from, to] = [start, start + ns].map((edge) => Math.max(0, Math.min(1, (edge - focus.start) / focus.ns)) * width);
      if (to - from < 0.3) continue;
      pen.globalAlpha = depth < focus.depth ? 0.5 : 1;
      pen.fillStyle = isZone ? ZONE_COLOUR : colourOf(name);
      pen.fillRect(from, depth * LEVEL, Math.max(0.5, to - from - 1), LEVEL - 1);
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
  return section("flame", "Flame graph", [reset], el("div", "card padded", canvas), el("p", "faint", help));
}
