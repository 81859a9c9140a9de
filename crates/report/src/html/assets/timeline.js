// The timeline: its view and selection, and the parts that show them.
import { followAddress, remember, setting } from "./address.js";
import { button, el, factList, section } from "./dom.js";
import { duration, grouped, moment } from "./format.js";
import { inspect, summaryOf } from "./inspector.js";
import { LANE_HEIGHT, LanePainter } from "./lane-painter.js";
import { plot, ticks } from "./plot.js";
import { boxOf, decodeSelection, encodeSelection, selectionAt } from "./selection.js";
import { TIMELINE_HELP, listenToPointer, onTimelineKey } from "./timeline-input.js";
import { TimelineSearch } from "./timeline-search.js";
import { withTip } from "./tip.js";
import { TrackList } from "./track-list.js";
import { Viewport } from "./viewport.js";

/** @typedef {import("./lanes.js").Track} Track */
/** @typedef {import("./plot.js").Surface} Surface */
/** @typedef {import("./selection.js").Selected} Selected */

export class Timeline {
  /** @type {Selected | undefined} */
  selected = undefined;
  /** The launch of the selected work, or the work of the selected launch. @type {import("./lanes.js").Slice[]} */
  partners = [];
  /** While the view is taken from the address, it is not written back. */
  isRestoring = false;
  readout = el("span", "faint readout");
  inspector = Object.assign(el("div", "card padded inspector"), { ariaLive: "polite" });

  /**
   * @param {import("./lanes.js").Tracks} tracks
   * @param {number[]} range from the first event to the last
   * @param {number[]} opening what is shown at first
   * @param {import("./inspector.js").TableOf} tableOf
   */
  constructor(tracks, range, opening, tableOf) {
    this.tracks = tracks;
    this.opening = opening;
    this.tableOf = tableOf;
    /** The lane in which the keys move. */
    this.lane = tracks.lanesOf("work", tracks.mainProcess)[0] ?? tracks.list[0]?.lanes[0];
    this.view = new Viewport(range, () => this.viewChanged());
    this.list = new TrackList(tracks, (track) => this.pictureOf(track));
    this.search = new TimelineSearch(this);
    this.ruler = plot("Time", 22, (surface) => this.drawRuler(surface));
    this.minimap = this.newMinimap();
    listenToPointer(this, this.ruler.canvas, () => undefined);

    const row = (/** @type {string} */ name, /** @type {HTMLElement} */ canvas) => el("div", "track scale", el("div", "label", el("span", "", name)), canvas);
    const head = el("div", "head", row("whole run", this.minimap.canvas), row("", this.ruler.canvas), this.list.pinnedRows);
    this.scroller = el("div", "card tracks takes-focus", head, this.list.otherRows);
    Object.assign(this.scroller, { tabIndex: 0, role: "application", ariaLabel: "Timeline. The arrow keys select." });
    this.scroller.onkeydown = (event) => onTimelineKey(this, event);
    const { view } = this;
    const zooms = [button("+", () => view.zoom(0.5), "Zoom in"), button("−", () => view.zoom(2), "Zoom out"), button("All", () => view.showAll())];
    this.element = section("timeline", "Timeline", [this.readout, this.search.element, ...zooms], this.scroller, this.inspector, ...this.stretchBar());
    followAddress(() => this.restore());
  }

  restore() {
    this.isRestoring = true;
    this.list.restore();
    const [start, length] = setting("view").split(",").map(Number);
    const asked = setting("select");
    const selected = decodeSelection(this.tracks, asked);
    // A link to evidence names an interval, round which there should be some room.
    const isLink = asked !== encodeSelection(selected);
    const isElsewhere = isLink && selected && (selected.end < start || selected.start > start + length);
    if (length > 0 && Number.isFinite(start) && !isElsewhere) this.view.reveal({ start, end: start + length }, isLink ? 0.15 : 0);
    else if (selected) this.view.reveal(selected, /^(sync|launch)-gap/.test(asked) && selected.kind === "gap" ? 12 : 0.5);
    else this.view.show(this.opening[0], this.opening[1] - this.opening[0]);
    this.search.find(setting("find"));
    this.select(selected);
    this.isRestoring = false;
    // Before the section is in the page, nothing in it can be scrolled.
    if (!this.scroller.isConnected) requestAnimationFrame(() => this.scrollToSelection());
  }

  rememberView() {
    if (!this.isRestoring) remember("timeline", { view: `${this.view.start},${this.view.length}`, select: encodeSelection(this.selected) });
  }

  viewChanged() {
    const { start, end, length } = this.view;
    this.readout.textContent = `${duration(length)}, from ${moment(start, length / 100)} to ${moment(end, length / 100)}`;
    this.rememberView();
    this.redraw();
  }

  /** @param {Selected | undefined} selected */
  select(selected) {
    this.selected = selected;
    this.partners = selected?.kind === "box" ? this.tracks.partnersOf(selected) : [];
    if (selected && selected.kind !== "range") {
      this.lane = selected.lane;
      this.view.follow(selected);
    }
    const details = selected ? inspect(this.tracks, selected, () => this.zoomToSelection(), this.tableOf) : [factList(TIMELINE_HELP)];
    this.inspector.replaceChildren(...details);
    this.inspector.classList.toggle("help", !selected);
    this.search.showCount();
    this.scrollToSelection();
    this.rememberView();
    this.redraw();
  }

  scrollToSelection() {
    if (this.selected && this.selected.kind !== "range") this.list.bringIntoSight(this.selected.lane, this.scroller);
  }

  zoomToSelection() {
    if (this.selected) this.view.reveal(this.selected, this.selected.kind === "range" ? 0.05 : 0.5);
  }

  redraw() {
    [this.list, this.ruler, this.minimap].forEach((part) => part.redraw());
  }

  /** @param {Track} track @returns {import("./track-list.js").Picture} */
  pictureOf(track) {
    const picture = plot(track.name, LANE_HEIGHT, (surface) => this.drawTrack(surface, track));
    const { canvas } = picture;
    const timeAt = (/** @type {number} */ x) => this.view.start + (x / canvas.clientWidth) * this.view.length;
    /** @param {number} x @param {number} y */
    const at = (x, y) => selectionAt(this.tracks, this.list.lanesAt(track, y), timeAt(x), timeAt(2) - timeAt(0));
    listenToPointer(this, canvas, at);
    withTip(canvas, (x, y) => {
      const [found, { overview }] = [at(x, y), this.tracks.data];
      if (found) return found.kind === "box" || found.lane.track.role === "gpu" ? summaryOf(this.tracks, found) : undefined;
      const load = overview && track.load?.[Math.floor((timeAt(x) - overview.start) / overview.width)];
      const whose = track.role === "gpu" ? "the busiest queue" : "work";
      return overview && load ? { title: "Not held in this page", facts: [[whose, `${load}% of ${duration(overview.width)}`]] } : undefined;
    });
    return picture;
  }

  /** @param {Surface} surface @param {Track} track */
  drawTrack(surface, track) {
    const painter = new LanePainter(surface, this.tracks, this.view, this.search.matching);
    const { selected } = this;
    painter.track(track, this.list.isCollapsed(track));
    if (selected && selected.kind !== "box") this.markInterval(painter, selected);
    if (selected && selected.kind !== "range" && selected.lane.track === track) painter.outline(selected, this.list.topOf(selected.lane));
    for (const partner of this.partners.filter(({ lane }) => lane.track === track)) painter.outline(boxOf(partner), this.list.topOf(partner.lane), true);
  }

  /** @param {LanePainter} painter @param {{start: number, end: number}} interval */
  markInterval(painter, { start, end }) {
    const { accent } = painter.surface.theme;
    painter.band(start, end, accent, 0.13);
    [start, end].forEach((edge) => painter.band(edge, edge, accent));
  }

  /** @param {Surface} surface */
  drawRuler(surface) {
    const { pen, width, height, theme } = surface;
    const painter = new LanePainter(surface, this.tracks, this.view);
    const { step, values } = ticks(this.view.start, this.view.end, width / 130);
    if (this.selected) this.markInterval(painter, this.selected);
    pen.fillStyle = theme.faint;
    for (const time of values) {
      pen.fillRect(Math.round(painter.xOf(time)), height - 14, 1, 14);
      pen.fillText(moment(time, step), painter.xOf(time) + 4, height / 2);
    }
  }

  /** The GPU's work over the whole run, with the view marked. A press moves the view there. */
  newMinimap() {
    const { view, tracks } = this;
    const whole = { start: view.first, length: view.last - view.first };
    const picture = plot("The whole run", LANE_HEIGHT, (surface) => {
      const [painter, lane] = [new LanePainter(surface, tracks, whole), tracks.busyLane()];
      if (lane && tracks.data.overview) painter.overview(lane.track, tracks.data.overview);
      if (lane) painter.lane(lane, 0);
      painter.band(view.first, view.start, surface.theme.card, 0.55);
      painter.band(view.end, view.last, surface.theme.card, 0.55);
      painter.outline(view, 0);
    });
    picture.canvas.onpointerdown = picture.canvas.onpointermove = ({ buttons, offsetX, pointerId }) => {
      if (!buttons) return;
      picture.canvas.setPointerCapture(pointerId);
      view.show(whole.start + (offsetX / picture.canvas.clientWidth) * whole.length - view.length / 2, view.length);
    };
    return picture;
  }

  stretchBar() {
    const { data, list } = this.tracks;
    if (!data.overview) return [];
    const held = list.filter(({ role }) => role !== "gpu" && role !== "steps").flatMap(({ lanes }) => lanes).reduce((sum, { starts }) => sum + starts.length, 0);
    const cut = data.stretches.some(({ isWhole }) => !isWhole) || data.overview.omitted ? " Even those are cut short." : "";
    const text = `This trace is too large to show whole. The page holds ${grouped(held)} of its ${grouped(data.slices)} events, in the stretches below, and elsewhere the load in grey.${cut} For any other part, export with --from and --to. All figures outside the timeline cover the whole trace.`;
    const buttons = data.stretches.map(({ reason, start, end }) => button(reason, () => this.view.show(start, end - start)));
    return [el("p", "faint overview", text), el("div", "bar stretches", ...buttons)];
  }
}
