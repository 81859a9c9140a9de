// A table that sorts, searches and opens its rows, all of which the address holds.
import { followAddress, linkTo, remember, setting } from "./address.js";
import { button, el, matcher, searchBox, section } from "./dom.js";
import { grouped } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} heading
 * @property {string} className `figure` sorts the largest first
 * @property {(row: Row) => Child | Child[]} cell
 * @property {(row: Row) => number | string | null | undefined} [value] what it sorts by
 */

/**
 * @template Row
 * @typedef {object} Table
 * @property {string} id
 * @property {string} title
 * @property {Row[]} rows
 * @property {Column<Row>[]} columns
 * @property {string} sort a heading, after a minus for the largest first
 * @property {(row: Row) => string} key
 * @property {(row: Row) => string} text what a search looks through
 * @property {(row: Row) => Child} [details]
 * @property {string} note on the rows that the page lacks
 * @property {number} [firstRows]
 * @property {() => void} [changed] after any change of its view
 */

/** A link that opens a row. @param {string} text @param {string} section @param {string} key */
export function rowLink(text, section, key) {
  return linkTo({ text, section, settings: { [`${section}.row`]: key, [`${section}.find`]: "" } });
}

/** @template Row @param {Table<Row>} table @param {Child[]} above */
export function tableSection(table, ...above) {
  const { id, rows, columns, note } = table;
  const [body, footer] = [el("tbody"), el("p", "faint")];
  const own = (/** @type {string} */ name) => setting(`${id}.${name}`);
  let limit = table.firstRows ?? 12;
  /** @param {string} name @param {string} value */
  const change = (name, value) => {
    remember(id, { [`${id}.${name}`]: value });
    refresh();
  };
  const headings = columns.map(({ heading, className, value }) => {
    const orders = className.includes("figure") ? [`-${heading}`, heading] : [heading, `-${heading}`];
    const sort = () => change("sort", orders[Number((own("sort") || table.sort) === orders[0])]);
    return el("th", className, value ? button(heading, sort) : heading);
  });

  /** @param {Row} row */
  function linesOf(row) {
    const line = el("tr", "", ...columns.map(({ className, cell }) => el("td", className, ...[cell(row)].flat())));
    if (!table.details) return [line];
    const isOpen = own("row") === table.key(row);
    const toggle = () => {
      const place = [...body.querySelectorAll("tr.row")].indexOf(line);
      change("row", isOpen ? "" : table.key(row));
      /** @type {HTMLElement | undefined} */ (body.querySelectorAll("tr.row")[place])?.focus();
    };
    Object.assign(line, { className: isOpen ? "row open takes-focus" : "row", tabIndex: 0, ariaExpanded: String(isOpen), onclick: toggle });
    line.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      toggle();
    };
    return isOpen ? [line, el("tr", "details", Object.assign(el("td", "", table.details(row)), { colSpan: columns.length }))] : [line];
  }

  function refresh() {
    const order = own("sort") || table.sort;
    const [sign, heading] = order.startsWith("-") ? [-1, order.slice(1)] : [1, order];
    const [matches, value] = [matcher(own("find")), columns.find((column) => column.heading === heading)?.value];
    const sorted = rows.filter((row) => matches(table.text(row)));
    if (value) sorted.sort((a, b) => compareValues(value(a), value(b), sign));
    limit = Math.max(limit, sorted.findIndex((row) => table.key(row) === own("row")) + 1);
    body.replaceChildren(...sorted.slice(0, limit).flatMap(linesOf));
    headings.forEach((cell, index) => {
      cell.ariaSort = columns[index].heading !== heading ? null : sign < 0 ? "descending" : "ascending";
    });
    shown.textContent = `${sorted.length ? `${grouped(Math.min(limit, sorted.length))} of ${grouped(sorted.length)} rows.` : "No name matches."} ${note} `;
    more.hidden = sorted.length <= limit;
    footer.hidden = sorted.length > 0 && more.hidden && !note;
    table.changed?.();
  }

  const shown = el("span");
  const more = button("Show more", () => {
    limit += 200;
    refresh();
  });
  footer.append(shown, more);
  const search = searchBox("Search", (query) => change("find", query));
  followAddress(() => {
    search.value = own("find");
    refresh();
  });
  const head = el("thead", "", el("tr", "", ...headings));
  return section(id, table.title, [search], ...above, el("div", "card scroll", el("table", "", head, body)), footer);
}

/** Rows without a value come last either way.
 * @param {number | string | null | undefined} a @param {number | string | null | undefined} b @param {number} sign */
function compareValues(a, b, sign) {
  if (typeof a === "string" && typeof b === "string") return sign * a.localeCompare(b, "en", { numeric: true });
  if (typeof a === "number" && typeof b === "number") return sign * (a - b);
  return Number((a ?? null) === null) - Number((b ?? null) === null);
}
