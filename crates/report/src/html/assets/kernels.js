// The tables of kernels and of zones.
import { linkTo } from "./address.js";
import { el, factList, meter, nameLabel } from "./dom.js";
import { duration, grouped, moment, roundDuration, scaled } from "./format.js";
import { NEUTRAL, axes, colourOf, plot } from "./plot.js";
import { tableSection } from "./table.js";

/**
 * @typedef {{low: number, high: number, range: string, bars: number[]}} Histogram
 * @typedef {object} Row
 * @property {string} name
 * @property {string | null} fullName
 * @property {string} kind
 * @property {Record<string, [value: number, text: string] | undefined>} figures
 * @property {Record<string, [value: number, text: string, measured: string | null] | undefined>} counters
 * @property {Histogram | null} histogram
 * @property {{start: number | null, ns: number} | null} longest without a start if a flight recorder let it go
 * @property {string[][]} facts
 * @typedef {{headings: string[], totalNs: number, rows: Row[], omitted: number}} Rows
 * @typedef {(name: string, start: number, ns: number) => boolean} HoldsCall
 */

/** Columns that a narrow window leaves to the details of a row. */
const MINOR_FIGURES = ["p50", "p99", "self", "busy"];

/** @param {string} id @param {string} title @param {Rows} data @param {HoldsCall} holdsCall */
export function kernelsSection(id, title, { headings, totalNs, rows, omitted }, holdsCall) {
  const figures = headings.filter((heading) => rows.some((row) => row.figures[heading]));
  /** @param {Row} row */
  const colour = (row) => (row.kind === "zone" ? undefined : row.figures.share ? colourOf(row.name) : NEUTRAL);
  /** @type {import("./table.js").Column<Row>[]} */
  const columns = figures.map((heading) => ({
    heading,
    className: `figure${heading === "share" ? " share" : ""}${MINOR_FIGURES.includes(heading) ? " minor" : ""}`,
    value: (row) => row.figures[heading]?.[0],
    cell: (row) => {
      const figure = row.figures[heading];
      return figure ? [heading === "share" && meter(figure[0] / totalNs, colourOf(row.name)), figure[1]] : "–";
    },
  }));
  if (id !== "zones") columns.unshift({ heading: "kind", className: "text faint minor", value: (row) => row.kind, cell: (row) => row.kind });
  columns.unshift({ heading: "name", className: "title", value: (row) => row.name, cell: (row) => nameLabel(row.name, colour(row)) });
  columns.push({ heading: "durations", className: "spread minor", cell: (row) => row.histogram && sparkline(row.histogram) });
  return tableSection({
    id,
    title,
    rows,
    columns,
    sort: `-${["share", "a step", "a frame"].find((heading) => figures.includes(heading)) ?? "total"}`,
    key: (row) => row.name,
    text: (row) => `${row.name} ${row.fullName ?? ""}`,
    details: (row) => rowDetails(row, holdsCall),
    note: omitted ? `The page has no room for the ${grouped(omitted)} shortest; warpglass report lists them.` : "",
  });
}

/** @param {Histogram} histogram */
function sparkline({ bars, range }) {
  /** @param {string} tag */
  const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [picture, path, title, most] = [svg("svg"), svg("path"), svg("title"), Math.max(...bars)];
  const heights = bars.map((count) => (count ? Math.max(1.5, (18 * count) / most) : 0.25));
  path.setAttribute("d", heights.map((height, index) => `M${3 * index} 20v${-height}h2.4v${height}z`).join(""));
  picture.setAttribute("width", "96");
  picture.setAttribute("height", "20");
  title.textContent = range;
  picture.append(title, path);
  return picture;
}

/** @param {Row} row @param {HoldsCall} holdsCall */
function rowDetails(row, holdsCall) {
  const counters = Object.entries(row.counters).map(([name, figure]) => {
    const [, text = "", measured] = figure ?? [];
    return [name, measured ? `${text}, from ${measured} calls` : text];
  });
  const minor = MINOR_FIGURES.flatMap((heading) => (row.figures[heading] ? [[heading, row.figures[heading][1]]] : []));
  const facts = factList([["kind", row.kind], ...minor, ...row.facts, ...counters]);
  const about = el("div", "", el("code", "", row.fullName ?? row.name), facts, longestCall(row, holdsCall));
  return el("div", "grid", about, row.histogram && histogramPlot(row.histogram));
}

/** @param {Row} row @param {HoldsCall} holdsCall */
function longestCall({ name, longest }, holdsCall) {
  if (!longest) return undefined;
  const { start, ns } = longest;
  const lacks = `The page does not hold its longest call, of ${duration(ns)}`;
  if (start === null) return el("p", "faint", `${lacks}: the flight recorder has let it go.`);
  if (!holdsCall(name, start, ns)) {
    const [from, to] = [Math.floor(start / 1e6), Math.ceil((start + ns) / 1e6)];
    return el("p", "faint", `${lacks} at ${moment(start, 1e6)}. To see it, export with `, el("code", "", `--from ${Math.max(0, from)}ms --to ${to}ms`), ".");
  }
  const settings = { select: `call,${start},${ns},${name}`, view: "", find: "" };
  return el("p", "actions", linkTo({ text: "Show its longest call", section: "timeline", settings }));
}

/** @param {Histogram} histogram */
function histogramPlot({ low, high, bars, range }) {
  const { canvas } = plot("Histogram of durations", 150, (surface) => {
    const up = { low: 0, high: Math.max(4, ...bars), text: (/** @type {number} */ count) => scaled(count) };
    const { y, left, right, bottom } = axes(surface, { low, high, log: true, text: roundDuration }, up);
    const width = (right - left) / bars.length;
    surface.pen.fillStyle = surface.theme.accent;
    bars.forEach((count, index) => {
      if (count) surface.pen.fillRect(left + index * width, bottom, width - 1, Math.min(-2, y(count) - bottom));
    });
  });
  return el("div", "", el("h3", "", "Calls that were timed alone ", el("span", "faint", range)), canvas);
}
