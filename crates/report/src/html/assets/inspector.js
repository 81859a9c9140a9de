// The details of what is selected in the timeline.
import { linkTo } from "./address.js";
import { button, el, factList } from "./dom.js";
import { duration, grouped, moment, percent } from "./format.js";
import { byStart, lengthOf, slicesWithin } from "./lanes.js";
import { timeByName, whereThreadWas } from "./meanwhile.js";
import { boxOf, encodeSelection } from "./selection.js";
import { stackView } from "./stacks.js";
import { rowLink } from "./table.js";

/** @typedef {import("./lanes.js").Slice} Slice */
/** @typedef {import("./lanes.js").Tracks} Tracks */
/** @typedef {import("./selection.js").Selected} Selected */
/** @typedef {import("./dom.js").Child} Child */
/** @typedef {(name: string, isZone: boolean) => string | undefined} TableOf The section that has a row. */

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

/** @param {Tracks} tracks @param {Selected} selected @param {() => void} zoom @param {TableOf} tableOf */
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
    more.push(["in", selected.lane.track.processName], ...neighbourFacts(tracks, selected));
  }
  const role = selected.kind === "range" ? "" : selected.lane.track.role;
  if (selected.kind === "range" || (selected.kind === "box" && ["steps", "gpu", "zones", "host"].includes(role))) {
    more.push(...busyFacts(tracks, process, start, end));
    lists.push(timeByName(tracks, "work", process, start, end));
  }
  if (selected.kind !== "box" || role === "steps") {
    const { samples, stack } = whereThreadWas(tracks, process, selected.kind === "gap" ? threadOf(tracks, selected) : null, start, end);
    lists.push(el("div", "stack", samples, timeByName(tracks, "host", process, start, end)), stack);
  } else {
    lists.push(stackView(["host", "samples"].includes(role) ? "Its stack" : "The stack that launched it", selected.lane.stacks[selected.index] ?? 0));
  }
  const [heading, body] = [el("h3", "", title), el("div", "grid", el("div", "", factList([...facts, ...more])), ...lists)];
  const table = selected.kind === "box" && !["host", "samples"].includes(role) && tableOf(title, role === "zones");
  const row = table && rowLink("Show its row", table, title);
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

/** The boxes on each side of a gap. @param {Tracks} tracks @param {Selected & Slice} gap */
function neighboursOf(tracks, { lane, start, end }) {
  const lanes = lane.track.role === "gpu" ? tracks.lanesOf("work", lane.track.process) : [lane];
  const before = slicesWithin(lanes, start, start).find((slice) => boxOf(slice).end === start);
  const after = slicesWithin(lanes, end, end).find((slice) => boxOf(slice).start === end);
  return { before, after };
}

/** The thread that a gap waits for, if that is known. @param {Tracks} tracks @param {Selected & Slice} gap */
function threadOf(tracks, gap) {
  const { after } = neighboursOf(tracks, gap);
  return gap.lane.track.thread ?? (after && tracks.partnersOf(after)[0]?.lane.track.thread);
}

/** @param {Tracks} tracks @param {Selected & Slice} gap @returns {Child[][]} */
function neighbourFacts(tracks, gap) {
  const [{ lane }, { before, after }] = [gap, neighboursOf(tracks, gap)];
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

/** @param {HTMLElement} heading @param {HTMLElement} body */
function copyButton(heading, body) {
  const lineOf = (/** @type {Element} */ part) =>
    part.matches("dt") ? `${part.textContent}: ${part.nextElementSibling?.textContent}` : [...part.childNodes].map((node) => node.textContent).join("\t");
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText([heading, ...body.querySelectorAll("dt, h3, p, .leader, .frame")].map(lineOf).join("\n"));
      copy.textContent = "Copied";
    } catch {
      // A page that comes over plain HTTP may not write to the clipboard.
      getSelection()?.selectAllChildren(body);
      copy.textContent = "Press Ctrl-C";
    }
  });
  return copy;
}
