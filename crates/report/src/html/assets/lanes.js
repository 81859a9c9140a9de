// The timeline's data, as tracks of lanes in which nothing overlaps.

/**
 * @typedef {{process: number, processName: string, queue: number | null, thread?: number | null, name: string}} Owner
 * @typedef {Owner & {role: string, slices: number[]}} TrackData
 * @typedef {{start: number, width: number, omitted: number, queues: (Owner & {load: number[]})[]}} Overview
 * @typedef {{reason: string, start: number, end: number, isWhole: boolean}} Stretch
 *
 * @typedef {object} TimelineData
 * @property {number} slices
 * @property {string[]} texts
 * @property {TrackData[]} tracks
 * @property {Stretch[]} stretches
 * @property {Overview | null} overview
 * @property {[process: number, start: number, end: number][]} unobserved
 * @property {string | null} doubt why a gap may not be idle time
 *
 * @typedef {object} Lane Its slices are in order of time. Names and details are positions in the texts.
 * @property {Track} track
 * @property {number[]} starts
 * @property {number[]} ends
 * @property {number[]} names
 * @property {number[]} details
 * @property {number[]} stacks as `stackView` takes them
 * @property {number[]} launches what a submitting call shares with its work, or 0
 *
 * @typedef {object} TrackParts
 * @property {number} id
 * @property {string} role `steps`, `gpu` for the union of a process's work, or that of its data
 * @property {Lane[]} lanes
 * @property {number[]} [load] for an overview, the percentage of each bin that had work
 * @typedef {Owner & TrackParts} Track
 *
 * @typedef {{lane: Lane, index: number}} Slice
 */

const NUMBERS_A_SLICE = 6;

/** Past this, slices share the last lane of their track. */
const MOST_LANES = 24;

/** Threads with no more slices than this, such as one for each compilation, share a track. */
const BRIEF_SLICES = 3;

export class Tracks {
  /** @type {Track[]} */
  list = [];

  /** @param {TimelineData} data @param {import("./steps.js").Steps | null} steps */
  constructor(data, steps) {
    this.data = data;
    this.texts = data.texts;
    this.pausedSteps = steps?.list.filter(({ state }) => state === "pause") ?? [];
    const isBrief = (/** @type {TrackData} */ track) => track.role === "host" && track.slices.length <= NUMBERS_A_SLICE * BRIEF_SLICES;
    for (const track of data.tracks.filter((track) => !isBrief(track))) {
      const own = this.add(track, track.role);
      decodeSlices(track, (slice) => placeSlice(own, slice));
    }
    for (const threads of Map.groupBy(data.tracks.filter(isBrief), ({ process }) => process).values()) this.addBrief(threads);
    for (const queue of data.overview?.queues ?? []) {
      (this.list.find((own) => own.role === "work" && own.queue === queue.queue) ?? this.add(queue, "work")).load = queue.load;
    }
    const work = this.list.filter(({ role }) => role === "work");
    Map.groupBy(work, ({ process }) => process).forEach((queues) => this.addUnion(queues));
    const main = this.list.find(({ process }) => process === steps?.process) ?? work[0] ?? this.list[0];
    /** The process that the findings are about. */
    this.mainProcess = main?.process;
    if (steps?.noun === "step" && main) {
      const track = this.add({ ...main, queue: null, name: "steps" }, "steps");
      for (const { number, start, ns, state } of steps.list) {
        placeSlice(track, [start, ns, this.texts.push(`step ${number}`) - 1, this.texts.push(`step\nstate\t${state}`) - 1, 0, 0]);
      }
    }
  }

  /** @param {Owner} owner @param {string} role */
  add({ process, processName, queue, thread, name }, role) {
    /** @type {Track} */
    const track = { id: this.list.length, process, processName, queue, thread, name, role, lanes: [] };
    addLane(track);
    this.list.push(track);
    return track;
  }

  /** @param {TrackData[]} threads */
  addBrief(threads) {
    const track = this.add({ ...threads[0], ...(threads.length > 1 && { thread: null, name: `${threads.length} brief threads` }) }, "host");
    /** @type {number[][]} */
    const all = [];
    threads.forEach((thread) => decodeSlices(thread, (slice) => all.push(slice)));
    all.sort((a, b) => a[0] - b[0]).forEach((slice) => placeSlice(track, slice));
  }

  /** @param {Track[]} queues the work of one process */
  addUnion(queues) {
    const track = this.add({ ...queues[0], queue: null, name: "GPU busy" }, "gpu");
    const [lane, all] = [track.lanes[0], queues.flatMap(({ lanes }) => lanes)];
    const starts = Float64Array.from(all.flatMap((own) => own.starts)).sort();
    const ends = Float64Array.from(all.flatMap((own) => own.ends)).sort();
    // In order, the Nth end comes before the next start only where nothing runs.
    starts.forEach((start, index) => {
      if (index === 0 || ends[index - 1] < start) lane.starts.push(start);
      lane.ends[lane.starts.length - 1] = ends[index];
    });
    const loads = queues.flatMap(({ load }) => (load ? [load] : []));
    track.load = loads[0]?.map((_, bin) => Math.max(...loads.map((load) => load[bin])));
  }

  /** @param {string} role @param {number} [process] */
  lanesOf(role, process) {
    return this.list.filter((track) => track.role === role && track.process === (process ?? track.process)).flatMap(({ lanes }) => lanes);
  }

  /** The lane in which a process's gaps show. @returns {Lane | undefined} */
  busyLane(process = this.mainProcess) {
    return this.lanesOf("gpu", process)[0];
  }

  /** @param {Slice} slice */
  nameOf({ lane, index }) {
    return lane.track.role === "gpu" ? "GPU busy" : this.texts[lane.names[index]];
  }

  /** @param {Slice} slice @returns {{kind: string, facts: string[][]}} */
  detailsOf({ lane, index }) {
    const [kind, ...lines] = (this.texts[lane.details[index]] ?? "without a gap").split("\n");
    return { kind, facts: lines.map((line) => line.split("\t")) };
  }

  /** Whether the page has every event of this time. @param {number} start @param {number} end */
  holds(start, end) {
    const { overview, stretches } = this.data;
    const reach = stretches.filter(({ isWhole }) => isWhole).sort((a, b) => a.start - b.start);
    return !overview || reach.reduce((held, own) => (own.start <= held ? Math.max(held, own.end + 1) : held), start) > end;
  }

  /** Why a time without GPU work may not be idle, if it may not.
   * @param {number} process @param {number} start @param {number} end */
  doubtAbout(process, start, end) {
    if (!this.holds(start, end)) return "the page does not hold all events of this time";
    const isPaused = this.data.unobserved.some(([own, from, to]) => own === process && from < end && to > start);
    if (isPaused) return "the recording was paused here, or it dropped events";
    // Older traces do not say when they were paused.
    const fillsAStep = this.pausedSteps.some((step) => Math.min(end, step.start + step.ns) - Math.max(start, step.start) > step.ns / 2);
    return fillsAStep ? "the work or the recording paused here" : this.data.doubt;
  }

  /** @param {string} name @param {number} start @param {number} ns @returns {Slice | undefined} */
  findCall(name, start, ns) {
    const lanes = this.list.filter(({ role }) => !["host", "samples", "gpu"].includes(role)).flatMap(({ lanes }) => lanes);
    const isIt = (/** @type {Slice} */ slice) => slice.lane.starts[slice.index] === start && lengthOf(slice) === ns && this.nameOf(slice) === name;
    return slicesWithin(lanes, start, start).find(isIt);
  }

  /** For GPU work, the call that submitted it; for that call, its work. @param {Slice} slice @returns {Slice[]} */
  partnersOf({ lane, index }) {
    const [launch, { role, process }] = [lane.launches[index], lane.track];
    /** @type {Slice[]} */
    const found = [];
    for (const other of launch ? this.lanesOf(role === "host" ? "work" : "host", process) : []) {
      for (let at = other.launches.indexOf(launch); at >= 0; at = other.launches.indexOf(launch, at + 1)) found.push({ lane: other, index: at });
    }
    return found.sort(byStart);
  }
}

/** @param {TrackData} track @param {(slice: number[]) => void} take */
function decodeSlices({ slices }, take) {
  for (let at = 0, start = 0, launch = 0; at < slices.length; at += NUMBERS_A_SLICE) {
    start += slices[at];
    if (slices[at + 5]) launch += (slices[at + 5] - 1) / 2;
    take([start, slices[at + 1], slices[at + 2], slices[at + 3], slices[at + 4], slices[at + 5] && launch]);
  }
}

/** @param {Track} track */
function addLane(track) {
  return track.lanes[track.lanes.push({ track, starts: [], ends: [], names: [], details: [], stacks: [], launches: [] }) - 1];
}

/** @param {Track} track @param {number[]} slice */
function placeSlice(track, [start, ns, name, details, stack, launch]) {
  const free = track.lanes.find(({ ends }) => !(ends[ends.length - 1] > start));
  const lane = free ?? track.lanes[MOST_LANES - 1] ?? addLane(track);
  lane.starts.push(start);
  lane.ends.push(start + ns);
  lane.names.push(name);
  lane.details.push(details);
  lane.stacks.push(stack);
  lane.launches.push(launch);
}

/** The first slice of `lane` that reaches `time`, or the one after. @param {Lane} lane @param {number} time */
export function sliceFrom({ starts, ends }, time) {
  let [low, high] = [0, starts.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (starts[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low > 0 && ends[low - 1] >= time ? low - 1 : low;
}

/** Every slice that touches a time. @param {Lane[]} lanes @param {number} start @param {number} end */
export function slicesWithin(lanes, start, end) {
  /** @type {Slice[]} */
  const found = [];
  for (const lane of lanes) {
    for (let index = sliceFrom(lane, start); lane.starts[index] <= end; index++) found.push({ lane, index });
  }
  return found;
}

/** The part of a slice's length that lies within a time. @param {Slice} slice */
export function lengthOf({ lane, index }, start = -Infinity, end = Infinity) {
  return Math.max(0, Math.min(end, lane.ends[index]) - Math.max(start, lane.starts[index]));
}

/** @param {Slice} a @param {Slice} b */
export function byStart(a, b) {
  return a.lane.starts[a.index] - b.lane.starts[b.index];
}
