// The details of what is selected in the timeline.
import { linkTo } from "./address.js";
import { button, el, factList, nameLabel } from "./dom.js";
import { counted, duration, grouped, moment, percent } from "./format.js";
import { byStart, lengthOf, slicesWithin } from "./lanes.js";
import { colourOf } from "./plot.js";
import { boxOf, encodeSelection } from "./selection.js";

/** @typedef {import("./lanes.js").Slice} Slice */
/** @typedef {import("./lanes.js").Tracks} Tracks */
/** @typedef {import("./selection.js").Selected} Selected */
/** @typedef {import("./dom.js").Child} Child */

const LISTED_NAMES = 6;

/** @param {Tracks} tracks @param {Selected} selected @returns {import("./tip.js").Tip} */
export function summaryOf(tracks, selected) {
  const { start, end } = selected;
  const [length, starts] = [duration(end - start), ["starts at", moment(start, (end - start) / 100)]];
  if (selected.kind === "range") return { title: `Measured: ${length}`, facts: [starts, ["ends at", moment(end, (end - start) / 100)]] };
  const { role, process, name } = selected.lane.track;
  if (selected.kind === "box") {
    const { kind, facts } = tracks.detailsOf(selected);
    return { title: tracks.nameOf(selected), facts: [[kind, length], starts, ...facts] };
  }
  const doubt = role === "gpu" ? tracks.doubtAbout(process, start, end) : !tracks.holds(start, end) && "the page does not hold all events of this time";
  const title = role === "gpu" && !doubt ? `GPU idle for ${length}` : `Gap of ${length} in this lane of ${name}`;
  return { title, facts: [starts, ...(doubt ? [["may not be idle", doubt]] : [])] };
}

/** @param {Tracks} tracks @param {Selected} selected @param {() => void} zoom @param {(name: string) => string | undefined} tableOf */
export function inspect(tracks, selected, zoom, tableOf) {
  const { title, facts } = summaryOf(tracks, selected);
  const { start, end } = selected;
  const process = selected.kind === "range" ? tracks.mainProcess : selected.lane.track.process;
  /** @type {Child[][]} */
  const more = [];
  /** @type {Child[]} */
  const lists = [];
  if (selected.kind === "box") {
    more.push(["on", `${selected.lane.track.name} of ${selected.lane.track.processName}`], ...launchFacts(tracks, selected));
  } else if (selected.kind === "gap") {
    more.push(...neighbourFacts(tracks, selected));
  }
  const role = selected.kind === "range" ? "" : selected.lane.track.role;
  if (selected.kind === "range" || (selected.kind === "box" && ["steps", "gpu", "zones", "host"].includes(role))) {
    more.push(...busyFacts(tracks, process, start, end));
    lists.push(timeByName(tracks, "work", process, start, end));
  }
  if (selected.kind !== "box" || role === "steps") lists.push(timeByName(tracks, "host", process, start, end));
  const [heading, body] = [el("h3", "", title), el("div", "grid", el("div", "", factList([...facts, ...more])), ...lists)];
  const table = selected.kind === "box" && role !== "host" && tableOf(title);
  const row = table && linkTo({ text: "Show its row", section: table, settings: { [`${table}.row`]: title, [`${table}.find`]: "" } });
  return [el("div", "bar", heading, row, button("Zoom to it", zoom), copyButton(heading, body)), body];
}

/** @param {Tracks} tracks @param {Slice} slice */
function sliceLink(tracks, slice) {
  return linkTo({ text: tracks.nameOf(slice), section: "timeline", settings: { select: encodeSelection(boxOf(slice)) } });
}

/** @param {Tracks} tracks @param {Slice} slice @returns {Child[][]} */
function launchFacts(tracks, slice) {
  const [first, ...others] = tracks.partnersOf(slice);
  if (!first) return [];
  const apart = duration(Math.abs(byStart(slice, first)));
  if (slice.lane.track.role !== "host") return [["launched by", sliceLink(tracks, first), ` on ${first.lane.track.name}, ${apart} before`]];
  return [["launches", sliceLink(tracks, first), `${others.length ? ` and ${grouped(others.length)} more` : ""}, ${apart} later`]];
}

/** @param {Tracks} tracks @param {Selected & Slice} gap @returns {Child[][]} */
function neighbourFacts(tracks, { lane, start, end }) {
  const lanes = lane.track.role === "gpu" ? tracks.lanesOf("work", lane.track.process) : [lane];
  const before = slicesWithin(lanes, start, start).find((slice) => boxOf(slice).end === start);
  const after = slicesWithin(lanes, end, end).find((slice) => boxOf(slice).start === end);
  if (!before || !after) return [];
  const launch = lane.track.role === "host" ? [] : launchFacts(tracks, after).map(([, ...rest]) => ["its launch", ...rest]);
  return [["comes after", sliceLink(tracks, before)], ["ends with", sliceLink(tracks, after)], ...launch];
}

/** @param {Tracks} tracks @param {number} process @param {number} start @param {number} end */
function busyFacts(tracks, process, start, end) {
  const [lane, doubt] = [tracks.busyLane(process), tracks.doubtAbout(process, start, end)];
  if (!lane || end === start) return [];
  if (doubt) return [["GPU busy", `not known: ${doubt}`]];
  const ns = slicesWithin([lane], start, end).reduce((sum, slice) => sum + lengthOf(slice, start, end), 0);
  return [["GPU busy", `${duration(ns)}, ${percent(ns, end - start)}`]];
}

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

/** @param {HTMLElement} heading @param {HTMLElement} body */
function copyButton(heading, body) {
  const lineOf = (/** @type {Element} */ part) =>
    part.matches("dt") ? `${part.textContent}: ${part.nextElementSibling?.textContent}` : [...part.childNodes].map((node) => node.textContent).join("\t");
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText([heading, ...body.querySelectorAll("dt, h3, p, li, .leader")].map(lineOf).join("\n"));
      copy.textContent = "Copied";
    } catch {
      // A page that comes over plain HTTP may not write to the clipboard.
      getSelection()?.selectAllChildren(body);
      copy.textContent = "Press Ctrl-C";
    }
  });
  return copy;
}
