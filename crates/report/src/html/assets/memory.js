// Memory by owner: a plot over time for each heap, and a table.
import { setting } from "./address.js";
import { el, factList, nameLabel } from "./dom.js";
import { bytes, capitalised, grouped, moment } from "./format.js";
import { NEUTRAL, PALETTE, axes, byteUnit, plot } from "./plot.js";
import { tableSection } from "./table.js";
import { explorable } from "./tip.js";

/**
 * @typedef {object} MemoryOwner
 * @property {number} number
 * @property {string} name
 * @property {string} kind
 * @property {boolean} isSpare
 * @property {string} heap
 * @property {string | null} at
 * @property {string | null} path
 * @property {([value: number, text: string] | null)[]} figures
 * @property {[period: number, bytes: number][]} changes
 *
 * @typedef {object} Memory
 * @property {string[]} headings
 * @property {string | null} process
 * @property {number} start
 * @property {number} width of a period
 * @property {number} periods
 * @property {number | null} peakBytes
 * @property {number | null} failedAt
 * @property {number} omitted
 * @property {MemoryOwner[]} owners
 *
 * @typedef {{name: string, colour: string, held: Float64Array, isChosen: boolean}} Band
 */

/** Positions among an owner's figures. */
const [MOST_HELD, GROWTH] = [3, 4];

/** @param {Memory} memory */
export function memorySection(memory) {
  const { owners, headings, omitted, process } = memory;
  const largest = owners.toSorted((a, b) => (b.figures[MOST_HELD]?.[0] ?? 0) - (a.figures[MOST_HELD]?.[0] ?? 0));
  const colours = new Map(PALETTE.map((colour, place) => [largest[place], colour]));
  const heaps = [...Map.groupBy(largest, ({ heap }) => heap)].sort(([a], [b]) => a.localeCompare(b));
  const plots = heaps.map(([heap, own]) => heapPlot(memory, heap, own, colours));
  /** @type {import("./table.js").Column<MemoryOwner>[]} */
  const figures = headings.flatMap((heading, place) => {
    const cell = (/** @type {MemoryOwner} */ { figures }) => el("span", place === GROWTH && figures[place] ? "worse" : "", figures[place]?.[1] ?? "–");
    return owners.some(({ figures }) => figures[place]) ? [{ heading, className: "figure", value: ({ figures }) => figures[place]?.[0], cell }] : [];
  });
  const words = /** @type {("kind" | "heap")[]} */ (heaps.length > 1 ? ["kind", "heap"] : ["kind"]);
  const legend = `The plot stacks what the owners held at ${memory.periods} moments, so it may miss a brief peak. Open a row to pick its owner out.`;
  return tableSection(
    {
      id: "memory",
      title: "Memory",
      rows: owners,
      columns: [
        { heading: "owner", className: "title", value: ({ name }) => name, cell: (owner) => nameLabel(owner.name, colours.get(owner) ?? NEUTRAL) },
        ...words.map((key) => ({ heading: key, className: "text faint minor", value: (/** @type {MemoryOwner} */ own) => own[key], cell: (/** @type {MemoryOwner} */ own) => own[key] })),
        ...figures,
      ],
      sort: `-${headings[memory.failedAt === null ? MOST_HELD : 1]}`,
      key: ({ number }) => String(number),
      text: ({ name, at }) => `${name} ${at ?? ""}`,
      details: ({ kind, heap, at, path }) =>
        factList([["what", `${kind}, in ${heap} memory`], ["made at", at ?? "not known: no stack with your own code was recorded"], ...(path ? [["file", el("code", "", path)]] : [])]),
      note: omitted ? `${grouped(omitted)} smaller owners are left out.` : "",
      firstRows: 8,
      changed: () => plots.forEach(({ redraw }) => redraw()),
    },
    el("div", "grid", ...plots.map(({ element }) => element)),
    el("p", "faint", process ? `These are the owners in ${process}. ${legend}` : legend),
  );
}

/** What some owners held together at the end of each period. @param {MemoryOwner[]} owners @param {number} periods */
function heldBy(owners, periods) {
  const held = new Float64Array(periods);
  for (const { changes } of owners) {
    changes.forEach(([from, amount], index) => {
      for (let period = from; period < (changes[index + 1]?.[0] ?? periods); period++) held[period] += amount;
    });
  }
  return held;
}

/** @param {Memory} memory @param {string} heap @param {MemoryOwner[]} owners @param {Map<MemoryOwner, string>} colours */
function heapPlot({ start, width, periods, peakBytes, failedAt }, heap, owners, colours) {
  const [total, peak] = [heldBy(owners, periods), heap === "device" ? peakBytes : null];
  const timeOf = (/** @type {number} */ period) => start + period * width;
  // What an allocator has taken and not yet handed out shrinks as the others grow, so it lies on top.
  const lowestFirst = owners.toSorted((a, b) => Number(a.isSpare) - Number(b.isSpare));
  /** From the bottom. The owner whose row is open lies lowest, where its shape can be read. @returns {Band[]} */
  const bands = () => {
    const chosen = owners.find(({ number }) => String(number) === setting("memory.row"));
    const named = [...new Set([...(chosen ? [chosen] : []), ...lowestFirst.filter((owner) => colours.has(owner))])];
    const rest = { name: "others", colour: NEUTRAL, held: heldBy(owners.filter((owner) => !named.includes(owner)), periods), isChosen: false };
    return [...named.map((owner) => ({ name: owner.name, colour: colours.get(owner) ?? NEUTRAL, held: heldBy([owner], periods), isChosen: owner === chosen })), rest];
  };
  /** @type {(period: number) => number[]} */
  let place = () => [0, 0];
  const title = `${capitalised(heap)} memory`;
  const { canvas, redraw } = plot(`${title} by owner`, 190, (surface) => {
    const { pen, theme } = surface;
    const high = 1.12 * Math.max(1, peak ?? 0, ...total);
    const { x, y, left, right, bottom } = axes(surface, { low: start, high: timeOf(periods), text: moment }, { low: 0, high, text: bytes, unit: byteUnit(high) });
    place = (period) => [x(timeOf(period + 1)), y(total[period])];
    const [all, below] = [bands(), new Float64Array(periods)];
    for (const { colour, held, isChosen } of all) {
      pen.beginPath();
      held.forEach((amount, period) => {
        const [from, to] = [period, period + 1].map((edge) => Math.round(x(timeOf(edge))));
        pen.rect(from, y(below[period] + amount), to - from, y(0) - y(amount));
        below[period] += amount;
      });
      Object.assign(pen, { fillStyle: colour, globalAlpha: isChosen || !all[0].isChosen ? 1 : 0.3 }).fill();
    }
    Object.assign(pen, { globalAlpha: 1, fillStyle: theme.faint });
    for (let dash = left; peak && dash < right; dash += 8) pen.fillRect(dash, y(peak), 4, 1);
    if (peak) pen.fillText(`peak ${bytes(peak)}`, left + 4, y(peak) - 8);
    if (failedAt === null || heap !== "device") return;
    Object.assign(pen, { fillStyle: theme.bad, textAlign: "right" }).fillRect(x(failedAt), 0, 1.5, bottom);
    pen.fillText("an allocation failed", x(failedAt) - 5, 8);
  });
  const picture = explorable(canvas, {
    count: periods,
    at: (x) => [total.findIndex((_, period) => place(period)[0] >= x)].find((period) => period >= 0),
    place: (period) => place(period),
    tip: (period) => {
      const holding = bands().filter(({ held }) => held[period] > 0).sort((a, b) => b.held[period] - a.held[period]);
      return { title: `${bytes(total[period])} at ${moment(timeOf(period + 1), width)}`, facts: holding.map(({ name, held }) => [bytes(held[period]), name]) };
    },
  });
  return { element: el("div", "card padded", el("h3", "", title), picture), redraw };
}
