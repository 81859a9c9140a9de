// The rows of the timeline: their order, and which are pinned or collapsed.
import { remember, setting } from "./address.js";
import { button, el } from "./dom.js";
import { LANE_HEIGHT } from "./lane-painter.js";

/** @typedef {import("./lanes.js").Track} Track */
/** @typedef {{key: string, title: string, tracks: Track[], startsCollapsed: boolean, parent?: string}} Group */
/** @typedef {{canvas: HTMLCanvasElement, redraw: () => void}} Picture */

/** Of each process, up to so many of the busiest queues and threads come first. */
const LEADING = 3;

/** The most processes that start open, with their GPU pinned. */
const OPEN_PROCESSES = 4;

const ROLE_ORDER = ["zones", "submissions", "work", "inner"];

/** The tracks of one process, with those that matter most first. @param {Track[]} tracks */
export function ranked(tracks) {
  const timeOf = (/** @type {Track} */ { lanes: [{ starts, ends }] }) => starts.reduce((sum, start, index) => sum + ends[index] - start, 0);
  const sizeOf = (/** @type {Track} */ { lanes }) => lanes.reduce((sum, { starts }) => sum + starts.length, 0);
  const withRole = (/** @type {string[]} */ ...roles) => roles.flatMap((role) => tracks.filter((track) => track.role === role));
  const queues = [...Map.groupBy(withRole(...ROLE_ORDER), ({ queue }) => queue).values()];
  const weighed = queues.map((own) => ({ own, ns: timeOf(own.find(({ role }) => role === "work") ?? own[0]) }));
  const busiest = weighed.sort((a, b) => b.ns - a.ns).map(({ own }) => own);
  const notable = Math.min(LEADING, weighed.filter(({ ns }) => ns >= weighed[0].ns / 50).length);
  // The thread that drives the GPU makes many calls, and its zones and waits cover much of the time.
  const scored = withRole("host").map((track) => ({ track, score: timeOf(track) * sizeOf(track) }));
  const busiestThreads = [...scored.sort((a, b) => b.score - a.score).map(({ track }) => track), ...withRole("samples")];
  const threads = [...Map.groupBy(busiestThreads, ({ thread }) => thread).values()];
  const [first, ...next] = busiest.slice(0, notable);
  const leading = [...withRole("steps", "gpu"), ...(first ?? []), ...(threads[0] ?? []), ...next.flat(), ...threads.slice(1, LEADING).flat()];
  return { leading, rest: [...busiest.slice(notable).flat(), ...threads.slice(LEADING).flat()] };
}

export class TrackList {
  pinnedRows = el("div", "pinned");
  otherRows = el("div");
  /** The ids of tracks and the keys of groups. @type {Set<string>} */
  collapsed = new Set();
  /** @type {Set<string>} */
  pinned = new Set();
  /** The tracks that are drawn, from the top. @type {Track[]} */
  shown = [];
  /** @type {Map<Track, Picture & {row: HTMLElement}>} */
  rows = new Map();

  /** @param {import("./lanes.js").Tracks} tracks @param {(track: Track) => Picture} pictureOf */
  constructor(tracks, pictureOf) {
    this.pictureOf = pictureOf;
    const processes = [...Map.groupBy(tracks.list, ({ process }) => process).values()];
    this.namesProcesses = processes.length > 1;
    const isOpen = (/** @type {Track} */ { process }) => processes.length <= OPEN_PROCESSES || process === tracks.mainProcess;
    /** @type {Group[]} */
    this.groups = processes.flatMap((own) => {
      const [{ leading, rest }, key] = [ranked(own), `p${own[0].process}`];
      const main = { key, title: own[0].processName, tracks: leading, startsCollapsed: !isOpen(own[0]) };
      if (rest.length < LEADING) return [{ ...main, tracks: [...leading, ...rest] }];
      return [main, { key: `${key}more`, title: `${rest.length} more tracks`, tracks: rest, startsCollapsed: true, parent: key }];
    });
    const startsPinned = (/** @type {Track} */ own) => (own.role === "gpu" && isOpen(own)) || (own.role === "steps" && own.process === tracks.mainProcess);
    const deep = tracks.list.filter(({ role, lanes }) => role !== "host" && lanes.length > 3);
    this.defaults = {
      pin: tracks.list.filter(startsPinned).map(({ id }) => String(id)),
      collapse: [...deep.map(({ id }) => String(id)), ...this.groups.filter((group) => group.startsCollapsed).map(({ key }) => key)],
    };
  }

  /** Takes from the address what differs from the start. */
  restore() {
    [this.pinned, this.collapsed] = /** @type {const} */ (["pin", "collapse"]).map(
      (name) => new Set(this.defaults[name]).symmetricDifference(new Set(setting(name).split(",").filter(Boolean))),
    );
    this.arrange();
  }

  /** @param {"pin" | "collapse"} name @param {string | number} key */
  toggle(name, key) {
    const own = name === "pin" ? this.pinned : this.collapsed;
    if (!own.delete(String(key))) own.add(String(key));
    remember("timeline", { [name]: [...own.symmetricDifference(new Set(this.defaults[name]))].join() });
    const hadFocus = document.activeElement?.matches(".tracks button");
    this.arrange();
    if (hadFocus) document.getElementById(`${name}-${key}`)?.focus();
  }

  /** @param {Track} track */
  isCollapsed(track) {
    return this.collapsed.has(String(track.id));
  }

  /** @param {import("./lanes.js").Lane} lane */
  topOf(lane) {
    return this.isCollapsed(lane.track) ? 0 : LANE_HEIGHT * lane.track.lanes.indexOf(lane);
  }

  /** The lanes that are drawn at a height of a track. @param {Track} track @param {number} y */
  lanesAt(track, y) {
    return this.isCollapsed(track) ? track.lanes : [track.lanes[Math.max(0, Math.min(Math.floor(y / LANE_HEIGHT), track.lanes.length - 1))]];
  }

  /** Opens whatever hides a lane, and scrolls to it. @param {import("./lanes.js").Lane} lane @param {HTMLElement} scroller */
  bringIntoSight(lane, scroller) {
    const { track } = lane;
    const isPinned = this.pinned.has(String(track.id));
    const group = isPinned ? undefined : this.groups.find((own) => own.tracks.includes(track));
    const hiders = [group?.parent, group?.key, lane !== track.lanes[0] ? String(track.id) : undefined];
    hiders.forEach((key) => key && this.collapsed.has(key) && this.toggle("collapse", key));
    const row = this.rows.get(track)?.row;
    if (!row || isPinned || !scroller.isConnected) return;
    const top = row.getBoundingClientRect().top + this.topOf(lane);
    const [above, below] = [top - this.pinnedRows.getBoundingClientRect().bottom, top + LANE_HEIGHT - scroller.getBoundingClientRect().bottom];
    scroller.scrollTop += Math.min(above, 0) + Math.max(below, 0);
  }

  redraw() {
    this.shown.forEach((track) => this.rows.get(track)?.redraw());
  }

  arrange() {
    const isPinned = (/** @type {Track} */ { id }) => this.pinned.has(String(id));
    this.shown = this.groups.flatMap(({ tracks }) => tracks.filter(isPinned));
    this.pinnedRows.replaceChildren(...this.shown.map((track) => this.rowOf(track, true)));
    const groups = this.groups.filter(({ parent }) => !(parent && this.collapsed.has(parent)));
    this.otherRows.replaceChildren();
    for (const { key, title, tracks, parent } of groups) {
      const inside = this.collapsed.has(key) ? [] : tracks.filter((track) => !isPinned(track));
      this.shown.push(...inside);
      this.otherRows.append(el("div", parent ? "group more" : "group", this.collapser(key, title)), ...inside.map((track) => this.rowOf(track, false)));
    }
    this.redraw();
  }

  /** @param {string} key @param {string} title */
  collapser(key, title) {
    const toggle = button(title, () => this.toggle("collapse", key));
    return Object.assign(toggle, { id: `collapse-${key}`, className: "collapser", title, ariaExpanded: String(!this.collapsed.has(key)) });
  }

  /** @param {Track} track @param {boolean} isPinned */
  rowOf(track, isPinned) {
    const known = this.rows.get(track) ?? { ...this.pictureOf(track), row: el("div", `track ${track.role}`) };
    this.rows.set(track, known);
    const title = isPinned && this.namesProcesses && track.role !== "steps" ? `${track.role === "gpu" ? "GPU" : track.name}: ${track.processName}` : track.name;
    const name = track.lanes.length > 1 ? this.collapser(String(track.id), title) : Object.assign(el("span", "", title), { title });
    const pin = button(isPinned ? "unpin" : "pin", () => this.toggle("pin", track.id), `${isPinned ? "Unpin" : "Pin"} ${track.name}`);
    Object.assign(pin, { id: `pin-${track.id}`, className: "pin" });
    known.canvas.style.height = `${LANE_HEIGHT * (this.isCollapsed(track) ? 1 : track.lanes.length)}px`;
    known.row.replaceChildren(el("div", "label", name, pin), known.canvas);
    return known.row;
  }
}
