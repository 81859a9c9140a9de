// Call stacks, with the user's own frames in sight and those of libraries folded.
import { el, readBlock } from "./dom.js";
import { counted } from "./format.js";

/** @typedef {{name: string, place: string | null, path: string | null, isOwn: boolean}} StackFrame */

/** A run of more frames of libraries is folded. */
const UNFOLDED_FRAMES = 2;

/** @type {{frames: StackFrame[], nodes: [outer: number, frame: number][]} | undefined} */
let stackData;

/** @param {StackFrame} frame */
function frameLine({ name, place, path, isOwn }) {
  const where = place ?? path?.split("/").at(-1);
  const line = el("div", isOwn ? "frame own" : "frame", el("span", "name", name), where && el("span", "place", where));
  return Object.assign(line, { title: `${name}\n${path ?? ""}` });
}

/** Innermost first. @param {string} title @param {number} number 0 for none, or -1 if the page has no room for it */
export function stackView(title, number) {
  if (number === 0) return undefined;
  if (number < 0) return el("div", "frames", el("h3", "", title), el("p", "faint", "The page has no room for this stack."));
  const { frames, nodes } = /** @type {NonNullable<typeof stackData>} */ (stackData ??= readBlock("stacks"));
  /** @type {StackFrame[][]} */
  const runs = [];
  for (let node = number; node > 0; node = nodes[node - 1][0]) {
    const [frame, last] = [frames[nodes[node - 1][1]], runs.at(-1)];
    if (last?.[0].isOwn === frame.isOwn) last.push(frame);
    else runs.push([frame]);
  }
  const parts = runs.flatMap(/** @returns {HTMLElement | HTMLElement[]} */ (run) => {
    if (run[0].isOwn || run.length <= UNFOLDED_FRAMES) return run.map(frameLine);
    const summary = el("summary", "", `${counted(run.length, "call")} in libraries, from ${run[run.length - 1].name}`);
    return Object.assign(el("details", "", summary, ...run.map(frameLine)), { open: runs.length === 1 });
  });
  return el("div", "frames", el("h3", "", title), ...parts);
}
