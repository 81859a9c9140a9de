// What is selected in the timeline, and its form in the address.
import { lengthOf, sliceFrom, slicesWithin } from "./lanes.js";

/** @typedef {import("./lanes.js").Lane} Lane */
/** @typedef {import("./lanes.js").Slice} Slice */
/** @typedef {import("./lanes.js").Tracks} Tracks */

/**
 * A box, the gap before a box, or a measured time.
 * @typedef {{start: number, end: number} & ((Slice & {kind: "box" | "gap"}) | {kind: "range"})} Selected
 */

/** From this length on, a gap counts as the host's. */
const HOST_GAP_NS = 1e6;

/** @param {Slice} slice @returns {Selected & Slice} */
export function boxOf({ lane, index }) {
  return { kind: "box", lane, index, start: lane.starts[index], end: lane.ends[index] };
}

/** @param {Slice} slice @returns {Selected & Slice} */
export function gapBefore({ lane, index }) {
  return { kind: "gap", lane, index, start: lane.ends[index - 1], end: lane.starts[index] };
}

/** @param {number} a @param {number} b @returns {Selected} */
export function rangeOf(a, b) {
  return { kind: "range", start: Math.round(Math.min(a, b)), end: Math.round(Math.max(a, b)) };
}

/** What is at a time in some lanes: a box within `slack`, or else a gap.
 * @param {Tracks} tracks @param {Lane[]} lanes @param {number} time @param {number} slack */
export function selectionAt(tracks, lanes, time, slack) {
  const { role, process } = lanes[0].track;
  const box = slicesWithin(lanes, time, time)[0] ?? slicesWithin(lanes, time - slack, time + slack)[0];
  const gapIn = (/** @type {Lane | undefined} */ lane) => {
    const gap = lane && gapBefore({ lane, index: sliceFrom(lane, time) });
    return gap && gap.start <= time && time <= gap.end && tracks.holds(time, time) ? gap : undefined;
  };
  // In the lane of the whole GPU, the gaps are what one aims at.
  if (role === "gpu") return gapIn(lanes[0]) ?? (box && boxOf(box));
  if (box) return boxOf(box);
  return (role === "work" ? gapIn(tracks.busyLane(process)) : undefined) ?? gapIn(lanes[0]);
}

/** The gaps of a lane that touch a time. @param {Lane} lane @param {number} start @param {number} end */
export function gapsWithin(lane, start, end) {
  const gaps = [];
  for (let index = Math.max(1, sliceFrom(lane, start)); index < lane.starts.length && lane.ends[index - 1] < end; index++) {
    gaps.push(gapBefore({ lane, index }));
  }
  return gaps;
}

/** @param {Selected | undefined} selected */
export function encodeSelection(selected) {
  if (!selected) return "";
  if (selected.kind === "range") return `range,${selected.start},${selected.end - selected.start}`;
  const { kind, lane, index } = selected;
  return [kind, lane.track.id, lane.track.lanes.indexOf(lane), index].join();
}

/** Also reads the forms with which links ask for evidence within a time, such as `longest-gap,START,LENGTH`,
 * or `longest-gap@PROCESS,START,LENGTH` for a process other than the main one.
 * @param {Tracks} tracks @param {string} text @returns {Selected | undefined} */
export function decodeSelection(tracks, text) {
  const [asked, ...fields] = text.split(",");
  const [kind, process] = asked.split("@");
  const [numbers, name] = [fields.map((field) => (field ? Number(field) : NaN)), fields.slice(2).join()];
  if (kind === "box" || kind === "gap") {
    const [lane, index] = [tracks.list[numbers[0]]?.lanes[numbers[1]], numbers[2]];
    const selected = lane && (kind === "box" ? boxOf : gapBefore)({ lane, index });
    return selected?.start <= selected?.end ? selected : undefined;
  }
  const isBounded = Number.isFinite(numbers[0] + numbers[1]);
  const [start, end] = isBounded ? [numbers[0], numbers[0] + numbers[1]] : [-Infinity, Infinity];
  return findEvidence(tracks, kind, Number(process ?? tracks.mainProcess), start, end, name) ?? (isBounded ? rangeOf(start, end) : undefined);
}

/** @param {Tracks} tracks @param {string} kind @param {number} process @param {number} start @param {number} end @param {string} name
 * @returns {(Selected & Slice) | undefined} */
function findEvidence(tracks, kind, process, start, end, name) {
  const busy = tracks.busyLane(process);
  /** @param {(Selected & Slice)[]} all */
  const longestFirst = (all) => all.sort((a, b) => Math.min(b.end, end) - Math.max(b.start, start) - (Math.min(a.end, end) - Math.max(a.start, start)));
  const gaps = (from = start, to = end) => longestFirst(busy ? gapsWithin(busy, from, to).filter((gap) => !tracks.doubtAbout(process, gap.start, gap.end)) : []);
  const boxes = (/** @type {string} */ role) => slicesWithin(tracks.lanesOf(role, process), start, end).filter((slice) => lengthOf(slice, start, end) > 0);
  switch (kind) {
    case "call": {
      const call = tracks.findCall(name, start, end - start);
      return call && boxOf(call);
    }
    case "longest-call":
      return longestFirst(boxes("work").filter((slice) => tracks.nameOf(slice) === name).map(boxOf))[0];
    case "longest-busy":
      return longestFirst(boxes("gpu").map(boxOf))[0];
    case "compile":
      return longestFirst(boxes("host").filter((slice) => tracks.detailsOf(slice).kind === "compile").map(boxOf))[0];
    case "longest-gap": {
      // With a name, it should be a gap in which a thread was sampled there, if need be the nearest at another time.
      const [samples, own] = [tracks.lanesOf("samples", process), gaps()];
      if (!name || samples.length === 0) return own[0];
      const isNamed = (/** @type {Selected} */ gap) => slicesWithin(samples, gap.start, gap.end).some((run) => tracks.nameOf(run) === name);
      const others = () => gaps(-Infinity, Infinity).filter((gap) => gap.end - gap.start >= HOST_GAP_NS && isNamed(gap));
      return own.find(isNamed) ?? others().sort((a, b) => Math.abs(a.start - start) - Math.abs(b.start - start))[0] ?? own[0];
    }
    case "sync-gap":
    case "launch-gap": {
      const [host, work] = [tracks.lanesOf("host", process), tracks.lanesOf("work", process)];
      /** @param {Lane[]} lanes @param {Selected} gap */
      const endingIn = (lanes, gap) => slicesWithin(lanes, gap.start, gap.end).filter(({ lane, index }) => lane.ends[index] < gap.end);
      /** @param {Selected} gap */
      const followsSync = (gap) =>
        endingIn(host, gap).some((slice) => tracks.detailsOf(slice).kind === "wait") ||
        endingIn(work, gap).some((slice) => tracks.nameOf(slice).includes("device to host"));
      const short = gaps().filter((gap) => gap.end - gap.start < HOST_GAP_NS && followsSync(gap) === (kind === "sync-gap"));
      // The one that halves their total time stands for them.
      let left = short.reduce((sum, gap) => sum + gap.end - gap.start, 0) / 2;
      return short.find((gap) => (left -= gap.end - gap.start) <= 0);
    }
  }
  return undefined;
}
