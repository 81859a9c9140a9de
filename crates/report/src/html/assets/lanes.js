// Turning the timeline's tracks into rows in which nothing overlaps.

/**
 * @typedef {{process: number, processName: string, queue: number | null, name: string}} Place
 * @typedef {Place & {role: string, slices: number[]}} Track
 * @typedef {{start: number, width: number, omitted: number, queues: (Place & {load: number[]})[]}} Overview
 * @typedef {{reason: string, start: number, end: number, isWhole: boolean}} Stretch
 * @typedef {{slices: number, texts: string[], tracks: Track[], stretches: Stretch[], overview: Overview | null}} TimelineData
 *
 * @typedef {object} Lane
 * @property {string} role `process`, `load`, or that of its track
 * @property {string} title
 * @property {number[]} starts
 * @property {number[]} ends
 * @property {number[]} names
 * @property {number[]} details
 * @property {number[]} [load] for an overview, the percentage of each bin that had work
 */

/** Past this, slices share the last lane of their track. */
const MOST_LANES = 24;

/** Threads with no more slices than this, such as one for each compilation, share a track. */
const BRIEF_SLICES = 3;

/** @param {string} role @param {string} title @returns {Lane} */
function newLane(role, title) {
  return { role, title, starts: [], ends: [], names: [], details: [] };
}

/** @param {TimelineData} data */
export function lanesOf({ tracks, overview }) {
  /** @type {Map<number, Lane[]>} */
  const processes = new Map();
  /** @param {Place} place @param {Lane[]} lanes */
  const add = ({ process, processName }, lanes) => {
    if (!processes.has(process)) processes.set(process, [newLane("process", processName)]);
    processes.get(process)?.push(...lanes);
  };
  for (const queue of overview?.queues ?? []) {
    add(queue, [{ ...newLane("load", `${queue.name} overview`), load: queue.load }]);
  }
  const isBrief = (/** @type {Track} */ track) => track.role === "host" && track.slices.length <= 4 * BRIEF_SLICES;
  const brief = [...Map.groupBy(tracks.filter(isBrief), ({ process }) => process).values()];
  for (const track of [...tracks.filter((track) => !isBrief(track)), ...brief.map(merged)]) add(track, spread(track));
  return [...processes.values()].flat();
}

/** One track for several threads. @param {Track[]} threads @returns {Track} */
function merged(threads) {
  if (threads.length === 1) return threads[0];
  const all = threads.flatMap(({ slices }) => {
    let start = 0;
    const place = (/** @type {number} */ index) => [(start += slices[index]), ...slices.slice(index + 1, index + 4)];
    return Array.from({ length: slices.length / 4 }, (_, index) => place(4 * index));
  });
  all.sort((a, b) => a[0] - b[0]);
  const slices = all.flatMap(([start, ...rest], index) => [start - (all[index - 1]?.[0] ?? 0), ...rest]);
  return { ...threads[0], name: `${threads.length} brief threads`, slices };
}

/** @param {Track} track */
function spread({ role, name, slices }) {
  const lanes = [newLane(role, name)];
  for (let index = 0, start = 0; index < slices.length; index += 4) {
    start += slices[index];
    let lane = lanes.find(({ ends }) => !(ends[ends.length - 1] > start));
    if (!lane && lanes.length < MOST_LANES) lanes.push(newLane(role, ""));
    lane ??= lanes[lanes.length - 1];
    lane.starts.push(start);
    lane.ends.push(start + slices[index + 1]);
    lane.names.push(slices[index + 2]);
    lane.details.push(slices[index + 3]);
  }
  return lanes;
}

/** The first slice of `lane` that reaches `time`, or the one after. @param {Lane} lane @param {number} time */
export function sliceFrom({ starts, ends }, time) {
  let [low, high] = [0, starts.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (starts[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low > 0 && ends[low - 1] >= time ? low - 1 : low;
}
