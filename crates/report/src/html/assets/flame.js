// A flame graph, outermost at the top.
import { followAddress, remember, setting } from "./address.js";
import { button, el } from "./dom.js";
import { duration, grouped, percent } from "./format.js";
import { ON_COLOUR, ZONE_COLOUR, colourOf, fitText, plot } from "./plot.js";
import { explorable } from "./tip.js";

/** @typedef {[parent: number, name: string, isZone: boolean, ns: number, text: string]} FlameNode */
/** @typedef {{nodes: FlameNode[], omitted: number}} Flame */
/** @typedef {{parent: number, name: string, isZone: boolean, ns: number, text: string, depth: number, start: number, used: number}} FlameBox */

const LEVEL = 21;

/** @param {FlameNode[]} nodes */
function layOut(nodes) {
  /** @type {FlameBox[]} */
  const boxes = [];
  for (const [parent, name, isZone, ns, text] of nodes) {
    const outer = boxes[parent];
    const [depth, start] = outer ? [outer.depth + 1, outer.start + outer.used] : [0, 0];
    if (outer) outer.used += ns;
    boxes.push({ parent, name, isZone, ns, text, depth, start, used: 0 });
  }
  return boxes;
}

/** Each zone as wide as the work inside, which idle time may dwarf. @param {FlameNode[]} nodes @returns {FlameNode[]} */
function workOnly(nodes) {
  const sums = nodes.map(([, , isZone, ns]) => (isZone ? 0 : ns));
  for (let index = nodes.length - 1; index > 0; index--) sums[nodes[index][0]] += sums[index];
  return nodes.map(([parent, name, isZone, , text], index) => [parent, name, isZone, sums[index], isZone ? `${duration(sums[index])} of work` : text]);
}

/** The box that an arrow key leads to. @param {FlameBox[]} boxes @param {number} index @param {string} key */
function flameNeighbour(boxes, index, key) {
  const { parent, depth, start } = boxes[index];
  const level = boxes.flatMap((box, place) => (box.depth === depth && box.ns > 0 ? [place] : [])).sort((a, b) => boxes[a].start - boxes[b].start);
  switch (key) {
    case "ArrowUp":
      return parent;
    case "ArrowDown":
      return Math.max(index, boxes.findIndex((box) => box.parent === index && box.depth > depth && box.ns > 0));
    case "ArrowLeft":
      return level.findLast((place) => boxes[place].start < start) ?? index;
    case "ArrowRight":
      return level.find((place) => boxes[place].start > start) ?? index;
  }
  return key === "Home" ? 0 : undefined;
}

/** The graph, its buttons and its help. @param {string} id its section @param {Flame} flame @param {string} about */
export function flameGraph(id, { nodes, omitted }, about) {
  const [whole, work] = [layOut(nodes), layOut(workOnly(nodes))];
  // Without all the leaves, their sums would be too small.
  const hasWorkOnly = !omitted && work[0].ns > 0 && work[0].ns !== whole[0].ns;
  const shown = () => (hasWorkOnly && setting(`${id}.work`) ? work : whole);
  const widened = () => [shown()[Number(setting(`${id}.box`))]].find((box) => box?.ns > 0) ?? shown()[0];
  const levels = whole.reduce((most, { depth }) => Math.max(most, depth + 1), 0);
  /** @param {FlameBox} box @param {FlameBox} focus @param {number} width */
  const edges = ({ start, ns }, focus, width) => [start, start + ns].map((edge) => Math.max(0, Math.min(1, (edge - focus.start) / focus.ns)) * width);
  const { canvas, redraw } = plot("Flame graph", levels * LEVEL, ({ pen, width }) => {
    const focus = widened();
    for (const box of shown()) {
      const [from, to] = edges(box, focus, width);
      if (to <= from) continue;
      pen.globalAlpha = box.depth < focus.depth ? 0.5 : 1;
      pen.fillStyle = box.isZone ? ZONE_COLOUR : colourOf(box.name);
      pen.fillRect(from, box.depth * LEVEL, to - from - (to - from > 3 ? 1 : 0), LEVEL - 1);
      pen.fillStyle = ON_COLOUR;
      fitText(pen, `${box.name}  ·  ${box.text}`, from + 5, (box.depth + 0.5) * LEVEL, to - from - 10);
    }
  });
  /** @param {import("./address.js").Settings} changes */
  const change = (changes) => {
    remember(id, changes);
    refresh();
  };
  const graph = explorable(canvas, {
    count: nodes.length,
    at: (x, y) => {
      const time = widened().start + (x / canvas.clientWidth) * widened().ns;
      const found = shown().findIndex(({ depth, start, ns }) => depth === Math.floor(y / LEVEL) && start <= time && time < start + ns);
      return found < 0 ? undefined : found;
    },
    place: (index) => {
      const [from, to] = edges(shown()[index], widened(), canvas.clientWidth);
      return [(from + to) / 2, (shown()[index].depth + 0.5) * LEVEL];
    },
    tip: (index) => {
      const { name, text, ns } = shown()[index];
      return { title: name, facts: [["time", text], ["of all", percent(ns, shown()[0].ns)]] };
    },
    choose: (index) => change({ [`${id}.box`]: index ? String(index) : "" }),
    neighbour: (index, key) => flameNeighbour(shown(), index, key),
    first: () => shown().indexOf(widened()),
  });
  const toggle = button("Work only", () => change({ [`${id}.work`]: shown() === work ? "" : "1", [`${id}.box`]: "" }));
  function refresh() {
    toggle.ariaPressed = String(shown() === work);
    redraw();
  }
  followAddress(refresh);
  const left = omitted ? ` The ${grouped(omitted)} narrowest are left out.` : "";
  const help = el("p", "faint", `${about} Click a box to widen it, or use the arrow keys and Enter.${left}`);
  return { tools: [hasWorkOnly && toggle, button("All", () => change({ [`${id}.box`]: "" }))], parts: [el("div", "card padded", graph), help] };
}
