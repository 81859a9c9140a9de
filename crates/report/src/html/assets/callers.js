// The places in the user's code that launched GPU work.
import { el, factList, nameLabel } from "./dom.js";
import { flameGraph } from "./flame.js";
import { figureTable, relatedList } from "./kernels.js";
import { stackView } from "./stacks.js";
import { tableSection } from "./table.js";

/**
 * @typedef {import("./kernels.js").Figures & {path: string | null, stack: number}} Caller
 * @typedef {{table: import("./kernels.js").Table<Caller>, flame: import("./flame.js").Flame}} Callers
 */

/** One line may launch quite different kernels, so these figures would mean little. */
const OF_ONE_CALL = ["mean", "p50", "p99", "max"];

/** @param {Callers} data */
export function callersSection({ table, flame }) {
  const figures = figureTable(table, () => "var(--accent)");
  /** @param {Caller} row */
  const details = ({ path, related, stack }) => {
    const work = el("div", "", relatedList("What it launched", "kernels", related), path && factList([["file", el("code", "", path)]]));
    return el("div", "grid", work, stackView("The stack that launched most", stack));
  };
  const callers = tableSection({
    ...figures,
    id: "callers",
    title: "Callers",
    columns: [{ heading: "line of your code", className: "title", value: ({ name }) => name, cell: ({ name }) => nameLabel(name) }, ...figures.columns.filter(({ heading }) => !OF_ONE_CALL.includes(heading))],
    text: ({ name, path }) => `${name} ${path ?? ""}`,
    details,
    firstRows: 8,
  });
  const graph = flame.nodes.length > 0 && flameGraph("callers", flame, "Your own calls from the outermost down, and under each the GPU work that it launched in the whole run.");
  if (graph) callers.append(el("div", "bar below", el("h3", "", "From your code to the GPU"), ...graph.tools), ...graph.parts);
  return callers;
}
