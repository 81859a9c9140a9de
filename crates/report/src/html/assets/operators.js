// The operators and collectives that launched GPU work, and the modules that called them.
import { el, nameLabel } from "./dom.js";
import { figureTable, relatedList } from "./kernels.js";
import { tableSection } from "./table.js";

/** @typedef {import("./kernels.js").Table<import("./kernels.js").Figures>} Operators */

/** @param {string} id @param {string} title @param {Operators} table */
export function operatorsSection(id, title, table) {
  const figures = figureTable(table, () => "var(--accent)");
  return tableSection({
    ...figures,
    id,
    title,
    columns: [{ heading: "name", className: "title", value: ({ name }) => name, cell: ({ name }) => nameLabel(name) }, ...figures.columns],
    text: ({ name }) => name,
    details: ({ name, related }) => el("div", "grid", el("div", "", el("code", "", name)), relatedList("Launched from", "callers", related)),
    firstRows: 8,
  });
}
