// The tables of kernels and of zones.
import { linkTo } from "./address.js";
import { el, factList, meter, nameLabel } from "./dom.js";
import { duration, grouped, moment, roundDuration, scaled } from "./format.js";
import { NEUTRAL, axes, colourOf, plot } from "./plot.js";
import { rowLink, tableSection } from "./table.js";

/**
 * @typedef {{low: number, high: number, range: string, bars: number[]}} Histogram
 * @typedef {{named: {name: string, calls: string, time: string | null}[], others: number}} Related
 *
 * @typedef {object} Figures
 * @property {string} name
 * @property {string} kind
 * @property {Record<string, [value: number, text: string] | undefined>} figures
 * @property {Related} related the callers of a kernel, or the kernels of a caller
 *
 * @typedef {object} RowDetails
 * @property {string | null} fullName
 * @property {Record<string, [value: number, text: string, measured: string | null] | undefined>} counters
 * @property {Histogram | null} histogram
 * @property {{start: number | null, ns: number} | null} longest without a start if a flight recorder let it go
 * @property {string[][]} facts
 *
 * @typedef {Figures & RowDetails} Row
 * @typedef {Table<Row>} Rows
 * @typedef {{holdsCall: (name: string, start: number, ns: number) => boolean, hasSource: (name: string) => boolean}} Elsewhere
 */

/** @template Own @typedef {{headings: string[], totalNs: number, rows: Own[], omitted: number}} Table */

/** Columns that a narrow window leaves to the details of a row. */
const MINOR_FIGURES = ["p50", "p99", "self", "busy", "grouped"];

/** What the tables of `warpglass report`'s figures share.
 * @template {Figures} Own @param {Table<Own>} table @param {(row: Own) => string} colour */
export function figureTable({ headings, totalNs, rows, omitted }, colour) {
  const figures = headings.filter((heading) => rows.some((row) => row.figures[heading]));
  /** @type {import("./table.js").Column<Own>[]} */
  const columns = figures.map((heading) => ({
    heading,
    className: `figure${heading === "share" ? " share" : ""}${MINOR_FIGURES.includes(heading) ? " minor" : ""}`,
    value: (row) => row.figures[heading]?.[0],
    cell: (row) => {
      const figure = row.figures[heading];
      return figure ? [heading === "share" && meter(figure[0] / totalNs, colour(row)), figure[1]] : "–";
    },
  }));
  return {
    rows,
    columns,
    sort: `-${["share", "a step", "a frame"].find((heading) => figures.includes(heading)) ?? "total"}`,
    key: (/** @type {Own} */ row) => row.name,
    note: omitted ? `The page has no room for the ${grouped(omitted)} shortest; warpglass report lists them.` : "",
  };
}

/** @param {string} id @param {string} title @param {Rows} data @param {Elsewhere} elsewhere */
export function kernelsSection(id, title, data, elsewhere) {
  const figures = figureTable(data, (row) => colourOf(row.name));
  const { columns } = figures;
  /** @param {Row} row */
  const colour = (row) => (row.kind === "zone" ? undefined : row.figures.share ? colourOf(row.name) : NEUTRAL);
  if (id !== "zones") columns.unshift({ heading: "kind", className: "text faint minor", value: (row) => row.kind, cell: (row) => row.kind });
  columns.unshift({ heading: "name", className: "title", value: (row) => row.name, cell: (row) => nameLabel(row.name, colour(row)) });
  columns.push({ heading: "durations", className: "spread minor", cell: (row) => row.histogram && sparkline(row.histogram) });
  const table = tableSection({ ...figures, id, title, text: (row) => `${row.name} ${row.fullName ?? ""}`, details: (row) => rowDetails(row, elsewhere) });
  if (id === "kernels") table.dataset.title = "Kernels";
  return table;
}

/** Links to rows of another table. @param {string} title @param {string} section @param {Related} related */
export function relatedList(title, section, { named, others }) {
  const lines = named.map(({ name, calls, time }) => {
    const link = Object.assign(rowLink(name, section, name), { className: "name", title: name });
    return el("div", "leader", link, el("span", "faint aside", calls), el("span", "figure", time ?? "–"));
  });
  return named.length > 0 && el("div", "related", el("h3", "", title), ...lines, others > 0 && el("div", "leader faint", `and ${grouped(others)} more`));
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

/** @param {Row} row @param {Elsewhere} elsewhere */
function rowDetails(row, { holdsCall, hasSource }) {
  const counters = Object.entries(row.counters).map(([name, figure]) => {
    const [, text = "", measured] = figure ?? [];
    return [name, measured ? `${text}, from ${measured} calls` : text];
  });
  const minor = MINOR_FIGURES.flatMap((heading) => (row.figures[heading] ? [[heading, row.figures[heading][1]]] : []));
  const facts = factList([["kind", row.kind], ...minor, ...row.facts, ...counters]);
  const source = hasSource(row.name) && el("p", "actions", linkTo({ text: "Show its lines", section: "source", settings: { "source.kernel": row.name, "source.line": "" } }));
  const about = el("div", "", el("code", "", row.fullName ?? row.name), facts, longestCall(row, holdsCall), source);
  return el("div", "grid", about, relatedList("Launched from", "callers", row.related), row.histogram && histogramPlot(row.histogram));
}

/** @param {Row} row @param {Elsewhere["holdsCall"]} holdsCall */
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
