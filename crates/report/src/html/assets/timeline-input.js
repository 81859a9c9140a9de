// What the pointer, the wheel and the keys do in the timeline.
import { sliceFrom } from "./lanes.js";
import { boxOf, gapsWithin, rangeOf, selectionAt } from "./selection.js";

/** @typedef {import("./timeline.js").Timeline} Timeline */
/** @typedef {import("./selection.js").Selected} Selected */

/** A press that moves fewer pixels is a click. */
const CLICK_PIXELS = 4;

export const TIMELINE_HELP = [
  ["Select a box or a gap", "click; ← → along a lane, ↑ ↓ between lanes, G for the next gap, Esc for none"],
  ["Measure", "drag; Shift with ← → from the selection"],
  ["Zoom", "Ctrl and the wheel, or a pinch; W S, + −; F or a double click for the selection, 0 for all"],
  ["Pan", "Shift and a drag or the wheel; drag in the strip at the top; A D"],
  ["Search", "/ starts; Enter or N for the next match, with Shift for the one before"],
  ["Tracks", "P pins the selection's track to the top, and C collapses it"],
];

/**
 * @param {Timeline} timeline @param {HTMLCanvasElement} canvas
 * @param {(x: number, y: number) => Selected | undefined} at what a click selects
 */
export function listenToPointer(timeline, canvas, at) {
  const { view } = timeline;
  const timeAt = (/** @type {number} */ x) => view.start + (x / canvas.clientWidth) * view.length;
  /** @type {{x: number, start: number, pans: boolean, hasMoved: boolean} | undefined} */
  let drag;
  canvas.onpointerdown = (event) => {
    if (event.button > 1) return;
    drag = { x: event.offsetX, start: view.start, pans: event.shiftKey || event.button === 1 || event.pointerType === "touch", hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = ({ offsetX }) => {
    if (!drag || !(drag.hasMoved ||= Math.abs(offsetX - drag.x) >= CLICK_PIXELS)) return;
    if (drag.pans) view.show(drag.start - ((offsetX - drag.x) / canvas.clientWidth) * view.length, view.length);
    else timeline.select(rangeOf(timeAt(drag.x), timeAt(Math.max(0, Math.min(offsetX, canvas.clientWidth)))));
  };
  canvas.onpointerup = ({ offsetX, offsetY }) => {
    if (drag && !drag.hasMoved) timeline.select(at(offsetX, offsetY));
    drag = undefined;
  };
  canvas.onpointercancel = () => (drag = undefined);
  canvas.ondblclick = ({ offsetX }) => (timeline.selected ? timeline.zoomToSelection() : view.zoom(0.25, timeAt(offsetX)));
  const onWheel = (/** @type {WheelEvent} */ event) => {
    const pixels = event.deltaMode ? 20 : 1;
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) view.zoom(Math.exp((event.deltaY * pixels) / 300), timeAt(event.offsetX));
    else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) view.pan((sideways * pixels) / canvas.clientWidth);
    else return;
    event.preventDefault();
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}

/** @param {Timeline} timeline @param {KeyboardEvent} event */
export function onTimelineKey(timeline, event) {
  const { view, list, search, selected } = timeline;
  const direction = event.shiftKey ? -1 : 1;
  const track = timeline.lane?.track;
  /** @type {Record<string, () => unknown>} */
  const actions = {
    "w + =": () => view.zoom(0.7, selected && selected.start >= view.start && selected.end <= view.end ? (selected.start + selected.end) / 2 : undefined),
    "s -": () => view.zoom(1 / 0.7),
    a: () => view.pan(-1 / 8),
    d: () => view.pan(1 / 8),
    "0 home": () => view.showAll(),
    f: () => timeline.zoomToSelection(),
    arrowleft: () => stepAlong(timeline, -1, event.shiftKey),
    arrowright: () => stepAlong(timeline, 1, event.shiftKey),
    arrowup: () => stepAcross(timeline, -1),
    arrowdown: () => stepAcross(timeline, 1),
    g: () => stepToGap(timeline, direction),
    n: () => search.advance(direction),
    "/": () => search.box.focus(),
    p: () => track && list.toggle("pin", track.id),
    c: () => track && list.toggle("collapse", track.id),
    escape: () => timeline.select(undefined),
  };
  const action = Object.entries(actions).find(([keys]) => keys.split(" ").includes(event.key.toLowerCase()));
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action[1]();
}

/** Selects the next box of the lane, or measures up to it.
 * @param {Timeline} timeline @param {number} direction @param {boolean} measures */
function stepAlong(timeline, direction, measures) {
  const { selected, view, lane } = timeline;
  if (!lane) return;
  let index = sliceFrom(lane, view.start);
  if (selected?.kind === "range") index = direction > 0 ? sliceFrom(lane, selected.end + 1) : lane.starts.findLastIndex((start) => start < selected.start);
  else if (selected) index = selected.index + (selected.kind === "gap" && direction > 0 ? 0 : direction);
  if (lane.starts[index] === undefined) return;
  const box = boxOf({ lane, index });
  view.follow(box);
  timeline.select(measures && selected ? rangeOf(Math.min(selected.start, box.start), Math.max(selected.end, box.end)) : box);
}

/** Selects what the next lane has at the same time. @param {Timeline} timeline @param {number} direction */
function stepAcross(timeline, direction) {
  const { selected, view, list, tracks, lane } = timeline;
  const lanes = list.shown.flatMap((track) => (list.isCollapsed(track) ? [track.lanes[0]] : track.lanes)).filter(({ starts }) => starts.length);
  const next = lanes[selected && lane ? lanes.indexOf(lane) + direction : 0];
  if (!next) return;
  const time = selected ? (Math.max(selected.start, view.start) + Math.min(selected.end, view.end)) / 2 : view.start + view.length / 2;
  const here = selectionAt(tracks, [next], time, 0);
  timeline.select(here?.lane === next ? here : boxOf({ lane: next, index: Math.min(sliceFrom(next, time), next.starts.length - 1) }));
}

/** Selects the next gap of the GPU that is wide enough to see. @param {Timeline} timeline @param {number} direction */
function stepToGap(timeline, direction) {
  const { selected, view, tracks } = timeline;
  const [lane, from] = [tracks.busyLane(timeline.lane?.track.process), selected?.start ?? view.start - 1];
  const gaps = lane ? gapsWithin(lane, -Infinity, Infinity).filter(({ start, end }) => end - start >= view.length / 200 && tracks.holds(start, end)) : [];
  const gap = direction > 0 ? gaps.find(({ start }) => start > from) : gaps.findLast(({ start }) => start < from);
  if (gap) timeline.select(gap);
}
