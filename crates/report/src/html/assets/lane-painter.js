// Drawing a track. Where slices are too narrow to tell apart, the height shows how busy the lane is.
import { duration } from "./format.js";
import { sliceFrom } from "./lanes.js";
import { NEUTRAL, ON_COLOUR, ZONE_COLOUR, colourOf, fitText } from "./plot.js";

/** @typedef {import("./lanes.js").Lane} Lane */

export const LANE_HEIGHT = 20;
const BOX_HEIGHT = LANE_HEIGHT - 3;

/** A slice of fewer pixels only adds to the busy time of its columns. */
const NARROW_PIXELS = 2;

const HOST_COLOURS = new Map(Object.entries({ wait: "#c5cbd6", compile: "#f08b7e", "submit-call": "#8fcbb0", "cpu-zone": "#c4bce6", running: "#e3cf7f", blocked: "#d5d9e1" }));

export class LanePainter {
  /**
   * @param {import("./plot.js").Surface} surface
   * @param {import("./lanes.js").Tracks} tracks
   * @param {{start: number, length: number}} view
   * @param {boolean[]} [matching] by text, whether a search keeps it
   */
  constructor(surface, tracks, { start, length }, matching) {
    this.surface = surface;
    this.tracks = tracks;
    this.start = start;
    this.end = start + length;
    this.pixelsPerNs = surface.width / length;
    this.matching = matching;
  }

  /** @param {number} time */
  xOf(time) {
    return Math.max(-2, Math.min((time - this.start) * this.pixelsPerNs, this.surface.width + 2));
  }

  /** Fills the whole height between two times. @param {number} start @param {number} end @param {string} colour */
  band(start, end, colour, alpha = 1) {
    const { pen, height } = this.surface;
    Object.assign(pen, { fillStyle: colour, globalAlpha: alpha });
    if (end >= this.start && start <= this.end) pen.fillRect(this.xOf(start), 0, Math.max(1, this.xOf(end) - this.xOf(start)), height);
    pen.globalAlpha = 1;
  }

  /** A collapsed track has its lanes on top of each other. @param {import("./lanes.js").Track} track */
  track(track, isCollapsed = false) {
    if (this.tracks.data.overview) this.overview(track, this.tracks.data.overview);
    if (track.role === "gpu") this.gaps(track.lanes[0]);
    for (let place = track.lanes.length - 1; place >= 0; place--) this.lane(track.lanes[place], isCollapsed ? 0 : place * LANE_HEIGHT);
  }

  /** Outside the stretches that the page holds, only the load is known.
   * @param {import("./lanes.js").Track} track @param {import("./lanes.js").Overview} overview */
  overview({ load, role }, { start, width: binNs }) {
    const { pen, theme, width } = this.surface;
    if (role === "steps") return;
    this.band(this.start, this.end, theme.wash);
    pen.fillStyle = NEUTRAL;
    for (let x = 0; load && x < width; x++) {
      const [first, last] = [x, x + 1].map((edge) => Math.floor((this.start + edge / this.pixelsPerNs - start) / binNs));
      const bins = load.slice(Math.max(0, first), Math.max(first + 1, last));
      const busy = bins.reduce((sum, own) => sum + Math.min(own, 100), 0) / (100 * bins.length);
      if (busy) pen.fillRect(x, 1 + BOX_HEIGHT, 1, -Math.max(1, busy * BOX_HEIGHT));
    }
    for (const stretch of this.tracks.data.stretches) this.band(stretch.start, stretch.end, theme.card);
  }

  /** @param {Lane} lane */
  gaps(lane) {
    const { pen, theme } = this.surface;
    const { starts, ends, track } = lane;
    for (let index = Math.max(1, sliceFrom(lane, this.start)); ends[index - 1] <= this.end && index < starts.length; index++) {
      const [from, to] = [ends[index - 1], starts[index]];
      const [x, size] = [this.xOf(from), this.xOf(to) - this.xOf(from)];
      if (size < 6 || this.tracks.doubtAbout(track.process, from, to)) continue;
      pen.fillStyle = theme.idle;
      pen.fillRect(x, 1, size, BOX_HEIGHT);
      pen.fillStyle = theme.ink;
      if (size > 80) fitText(pen, `idle ${duration(to - from)}`, Math.max(x, 0) + 5, LANE_HEIGHT / 2, size - 8);
    }
  }

  /** @param {Lane} lane @param {number} top */
  lane(lane, top) {
    const { pen, width, theme } = this.surface;
    const { starts, ends, names } = lane;
    // For each column of pixels: its busy part, and the slice that gives it its colour.
    const [busy, weights, leaders] = [new Float32Array(width + 3), new Float32Array(width + 3), new Int32Array(width + 3).fill(-1)];
    for (let index = sliceFrom(lane, this.start); starts[index] <= this.end; index++) {
      const x = Math.max(0, this.xOf(starts[index]));
      const size = this.xOf(ends[index]) - x;
      if (size >= NARROW_PIXELS) {
        pen.fillStyle = this.colour(lane, index);
        pen.fillRect(x, top + 1, size > 4 && names.length ? size - 0.75 : size, BOX_HEIGHT);
        pen.fillStyle = this.isDimmed(lane, index) ? theme.faint : ON_COLOUR;
        if (names.length) fitText(pen, this.tracks.texts[names[index]], x + 4, top + LANE_HEIGHT / 2, size - 8);
        continue;
      }
      // A match must be seen however short it is, and so must a sample, which is one instant.
      const bonus = this.matching?.[names[index]] || lane.track.role === "samples" ? 1 : 0;
      for (let column = Math.floor(x); column <= x + size; column++) {
        const part = Math.min(column + 1, x + size) - Math.max(column, x) + bonus;
        busy[column] += part;
        if (part >= weights[column]) [weights[column], leaders[column]] = [part, index];
      }
    }
    leaders.forEach((index, column) => {
      if (index < 0) return;
      pen.fillStyle = this.colour(lane, index);
      pen.fillRect(column, top + 1 + BOX_HEIGHT, 1, -Math.max(1.5, Math.min(1, busy[column]) * BOX_HEIGHT));
    });
  }

  /** @param {Lane} lane @param {number} index */
  isDimmed({ names }, index) {
    return names.length > 0 && this.matching?.[names[index]] === false;
  }

  /** @param {Lane} lane @param {number} index */
  colour(lane, index) {
    const [{ role }, { texts }] = [lane.track, this.tracks];
    if (role === "gpu") return this.surface.theme.accent;
    if (this.isDimmed(lane, index)) return this.surface.theme.line;
    if (role === "work" || role === "inner") return colourOf(texts[lane.names[index]]);
    return role === "zones" ? ZONE_COLOUR : (HOST_COLOURS.get(texts[lane.details[index]].split("\n", 1)[0]) ?? NEUTRAL);
  }

  /** @param {{start: number, end: number}} interval @param {number} top */
  outline({ start, end }, top, isDashed = false) {
    const { pen, theme } = this.surface;
    Object.assign(pen, { strokeStyle: theme.ink, lineWidth: isDashed ? 1.5 : 2 }).setLineDash(isDashed ? [3, 2] : []);
    if (end >= this.start && start <= this.end) pen.strokeRect(this.xOf(start), top + 1, Math.max(2, this.xOf(end) - this.xOf(start)), BOX_HEIGHT);
  }
}
