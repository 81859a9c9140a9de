// What the GPU and the program's threads did in a stretch of time.
import { el, nameLabel } from "./dom.js";
import { counted, duration, grouped } from "./format.js";
import { lengthOf, slicesWithin } from "./lanes.js";
import { colourOf } from "./plot.js";
import { stackView } from "./stacks.js";

/** @typedef {import("./lanes.js").Slice} Slice */
/** @typedef {import("./lanes.js").Tracks} Tracks */

const LISTED_NAMES = 6;

/** What the GPU or the host did in a time, longest first.
 * @param {Tracks} tracks @param {"work" | "host"} role @param {number} process @param {number} start @param {number} end */
export function timeByName(tracks, role, process, start, end) {
  const heading = el("h3", "", role === "host" ? "The host in this time" : "The GPU in this time");
  if (!tracks.holds(start, end)) return el("div", "", heading, el("p", "faint", "The page does not hold all events of this time."));
  const slices = slicesWithin(tracks.lanesOf(role, process), start, end).filter((slice) => lengthOf(slice, start, end) > 0);
  // Threads run side by side, so their times are not added up.
  const groups = Map.groupBy(slices, ({ lane, index }) => `${lane.names[index]} ${role === "host" && lane.track.id}`);
  const sums = [...groups.values()].map((same) => ({ first: same[0], calls: same.length, ns: same.reduce((sum, slice) => sum + lengthOf(slice, start, end), 0) }));
  const lines = sums.sort((a, b) => b.ns - a.ns).slice(0, LISTED_NAMES).map(({ first, calls, ns }) => {
    const name = tracks.nameOf(first);
    const [label, note] = role === "host" ? [nameLabel(name), first.lane.track.name] : [nameLabel(name, colourOf(name)), counted(calls, "call")];
    return el("div", "leader", label, el("span", "faint aside", note), el("span", "figure", duration(ns)));
  });
  const none = role === "host" ? "No call or zone was recorded in it." : "No GPU work was recorded in it.";
  return el("div", "", heading, ...lines, lines.length === 0 && el("p", "faint", none));
}

/** How many of a run of samples were taken in a time, given that they are evenly spaced.
 * @param {Tracks} tracks @param {Slice} run @param {number} start @param {number} end */
function samplesWithin(tracks, run, start, end) {
  const [count, first] = [Number(tracks.detailsOf(run).facts[0][1]), run.lane.starts[run.index]];
  if (count < 2 || lengthOf(run) === 0) return count;
  const period = lengthOf(run) / (count - 1);
  return Math.min(count - 1, Math.floor((end - first) / period)) - Math.max(0, Math.ceil((start - first) / period)) + 1;
}

/** @template Item @param {Item[]} items @param {(item: Item) => unknown} key @param {(item: Item) => number} weight */
function heaviestFirst(items, key, weight) {
  const groups = [...Map.groupBy(items, key).values()].map((same) => ({ same, sum: same.reduce((sum, item) => sum + weight(item), 0) }));
  return groups.filter(({ sum }) => sum > 0).sort((a, b) => b.sum - a.sum);
}

/** Where one thread was in a time: the places of its samples, and the stack that accounts for most of it.
 * @param {Tracks} tracks @param {number} process @param {number | null | undefined} thread by default, all
 * @param {number} start @param {number} end @returns {{samples?: HTMLElement, stack?: HTMLElement}} */
export function whereThreadWas(tracks, process, thread, start, end) {
  if (!tracks.holds(start, end)) return {};
  const slicesOf = (/** @type {string} */ role) => slicesWithin(tracks.lanesOf(role, process).filter(({ track }) => track.thread === (thread ?? track.thread)), start, end);
  const stackOf = (/** @type {Slice} */ { lane, index }) => lane.stacks[index];
  const taken = (/** @type {Slice} */ run) => samplesWithin(tracks, run, start, end);
  const places = heaviestFirst(slicesOf("samples"), (run) => `${run.lane.track.id} ${run.lane.names[run.index]} ${tracks.detailsOf(run).kind}`, taken);
  if (places.length === 0) {
    const calls = slicesOf("host").filter((slice) => stackOf(slice) && tracks.detailsOf(slice).kind !== "cpu-zone");
    const [longest] = heaviestFirst(calls, stackOf, (slice) => lengthOf(slice, start, end));
    return { stack: longest && stackView(`The stack of ${tracks.nameOf(longest.same[0])}`, stackOf(longest.same[0])) };
  }
  const all = places.reduce((total, { sum }) => total + sum, 0);
  const lines = places.slice(0, LISTED_NAMES).map(({ same: [run], sum }) => {
    const state = `${tracks.detailsOf(run).kind}${thread ? "" : `, thread ${run.lane.track.thread}`}`;
    return el("div", "leader", nameLabel(tracks.nameOf(run)), el("span", "faint aside", state), el("span", "figure", `${grouped(sum)} of ${grouped(all)}`));
  });
  const [commonest] = heaviestFirst(places[0].same, stackOf, taken);
  const samples = el("div", "sampled", el("h3", "", `Samples of ${thread ? `thread ${thread}` : "the threads"} in this time`), ...lines);
  return { samples, stack: stackView(`The commonest stack at ${tracks.nameOf(commonest.same[0])}`, stackOf(commonest.same[0])) };
}
