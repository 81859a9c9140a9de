// The page for a comparison: its two sides, what got slower and faster, and every row.
import { el, nameLabel, readBlock } from "./dom.js";
import { grouped } from "./format.js";
import { Frame, filterNotice } from "./frame.js";
import { tableSection } from "./table.js";

/**
 * @typedef {object} Change
 * @property {string} name
 * @property {string} fullName
 * @property {number} effectNs
 * @property {"worse" | "better" | "level"} direction
 * @property {Record<string, [value: number | null, text: string] | undefined>} cells
 *
 * @typedef {object} Comparison
 * @property {string} headline
 * @property {string | null} verdict
 * @property {string[]} sides
 * @property {string[]} filter
 * @property {string} scope
 * @property {string[]} objections
 * @property {string[]} remarks
 * @property {[heading: string, isFigure: boolean][]} columns
 * @property {Change[]} overall the steps, and all GPU work
 * @property {Change[]} rows largest effect first
 * @property {number} omitted
 * @property {string | null} rest
 */

const LEADING_CHANGES = 5;

/** @param {Change} change @param {string} heading */
function cellText({ cells }, heading) {
  return cells[heading]?.[1] ?? "";
}

/** @param {Change} change */
function overallTile(change) {
  const [before, after, share, noise] = ["base", "new", "%", "noise"].map((heading) => cellText(change, heading));
  const note = [share, noise && `noise ${noise}`, change.direction === "level" && "no clear change"].filter(Boolean).join(", ");
  return el("div", "card padded", el("span", "faint", change.name), el("b", "", `${before || "–"} → ${after || "–"}`), el("span", change.direction, note));
}

/** @param {string} title @param {Change[]} changes */
function moversCard(title, changes) {
  const lines = changes.slice(0, LEADING_CHANGES).map((change) => {
    const share = cellText(change, "%") || cellText(change, "outcome");
    return el("div", "leader", nameLabel(change.name), el("span", `figure ${change.direction}`, cellText(change, "change")), el("span", "figure faint", share));
  });
  const more = changes.length > lines.length && el("p", "faint", `and ${grouped(changes.length - lines.length)} more`);
  return el("div", `card padded ${title.toLowerCase()}`, el("h3", "", title), ...lines, more, lines.length === 0 && el("p", "faint", "Nothing, beyond noise."));
}

/** @param {Comparison} data */
function summarySection({ headline, verdict, sides, filter, scope, objections, remarks, overall, rows }) {
  const moving = (/** @type {string} */ direction) => rows.filter((row) => row.direction === direction);
  const named = ["Before (base)", "After (new)"].map((title, index) => el("span", "", el("span", "faint", `${title} `), el("code", "", sides[index])));
  const section = el(
    "section",
    "",
    el("h1", verdict === "regression" ? "worse" : "", headline),
    el("p", "sides", ...named),
    filterNotice(filter),
    el("p", "faint", scope),
    ...objections.map((text) => el("p", "notice caution", text)),
    el("div", "tiles", ...overall.map(overallTile)),
    el("div", "grid", moversCard("Slower", moving("worse")), moversCard("Faster", moving("better"))),
    el("ul", "notes", ...remarks.map((text) => el("li", "", text))),
  );
  section.dataset.title = "Summary";
  return Object.assign(section, { id: "findings", tabIndex: -1 });
}

/** @param {Comparison} data */
function changesSection({ columns, rows, omitted, rest }) {
  const largest = rows.reduce((most, { effectNs }) => Math.max(most, Math.abs(effectNs)), 1);
  /** @param {Change} change */
  const effectBar = ({ effectNs, direction }) => {
    const [bar, width] = [el("i", direction), (50 * Math.abs(effectNs)) / largest];
    Object.assign(bar.style, { width: `${width}%`, marginLeft: `${effectNs < 0 ? 50 - width : 50}%` });
    return bar;
  };
  /** @type {import("./table.js").Column<Change>[]} */
  const figures = columns.map(([heading, isFigure]) => ({
    heading,
    className: `${isFigure ? "figure" : "text"}${["kind", "noise", "calls"].includes(heading) ? " minor" : ""}`,
    value: (change) => change.cells[heading]?.[isFigure ? 0 : 1],
    cell: (change) => cellText(change, heading),
  }));
  return tableSection({
    id: "changes",
    title: "All rows",
    rows,
    columns: [
      { heading: "name", className: "title", value: ({ name }) => name, cell: ({ name, fullName }) => Object.assign(nameLabel(name), { title: fullName }) },
      ...figures,
      { heading: "effect", className: "figure effect", value: ({ effectNs }) => Math.abs(effectNs), cell: effectBar },
    ],
    sort: "",
    key: ({ name }) => name,
    text: ({ name, fullName }) => `${name} ${fullName}`,
    note: [omitted > 0 && `The page has no room for ${grouped(omitted)} more.`, rest].filter(Boolean).join(" "),
    firstRows: 50,
  });
}

function showComparison() {
  /** @type {Comparison} */
  const data = readBlock("comparison");
  const frame = new Frame(data.filter);
  frame.add(summarySection(data), changesSection(data));
  frame.finish();
}

showComparison();
