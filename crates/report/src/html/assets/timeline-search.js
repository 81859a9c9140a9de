// Searching the timeline: how many boxes match, and going from one to the next.
import { remember } from "./address.js";
import { button, el, matcher, searchBox } from "./dom.js";
import { grouped } from "./format.js";
import { byStart } from "./lanes.js";
import { boxOf } from "./selection.js";

export class TimelineSearch {
  /** By text, whether the search keeps it. @type {boolean[] | undefined} */
  matching = undefined;
  /** In order of time. @type {import("./lanes.js").Slice[]} */
  matches = [];
  query = "";
  count = Object.assign(el("span", "faint matches"), { role: "status" });

  /** @param {import("./timeline.js").Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.box = searchBox("Search the timeline", (query) => {
      remember("timeline", { find: query });
      this.find(query);
    });
    this.box.onkeydown = ({ key, shiftKey }) => {
      if (key === "Enter") this.advance(shiftKey ? -1 : 1);
    };
    this.buttons = [button("‹", () => this.advance(-1), "Previous match"), button("›", () => this.advance(1), "Next match")];
    this.element = el("span", "search", this.box, this.count, ...this.buttons);
  }

  /** @param {string} query */
  find(query) {
    const { tracks } = this.timeline;
    if (this.box.value.trim() !== query) this.box.value = query;
    if (query !== this.query) {
      const matching = (this.matching = query ? tracks.texts.map(matcher(query)) : undefined);
      this.matches = [];
      for (const lane of matching ? tracks.list.flatMap(({ lanes }) => lanes) : []) {
        lane.names.forEach((name, index) => matching?.[name] && this.matches.push({ lane, index }));
      }
      this.matches.sort(byStart);
    }
    this.query = query;
    this.showCount();
    this.timeline.redraw();
  }

  /** The position of the selected box among the matches, or -1. */
  get place() {
    const { selected } = this.timeline;
    return selected?.kind === "box" ? this.matches.findIndex(({ lane, index }) => lane === selected.lane && index === selected.index) : -1;
  }

  showCount() {
    const [{ length }, place] = [this.matches, this.place];
    const all = `${grouped(length)}${place < 0 ? ` match${length === 1 ? "" : "es"}` : ""}`;
    const held = this.timeline.tracks.data.overview ? " in this page" : "";
    this.count.textContent = this.query && `${place < 0 ? "" : `${grouped(place + 1)} of `}${all}${held}`;
    this.buttons.forEach((own) => (own.hidden = length === 0));
  }

  /** @param {number} direction */
  advance(direction) {
    const [{ view }, { matches, place }] = [this.timeline, this];
    if (matches.length === 0) return;
    const firstInSight = Math.max(0, matches.findIndex((match) => boxOf(match).end >= view.start));
    const box = boxOf(matches[place < 0 ? firstInSight : (place + direction + matches.length) % matches.length]);
    const length = box.end - box.start;
    if (length < view.length / 300 || length > view.length) view.reveal(box, 4);
    this.timeline.select(box);
  }
}
