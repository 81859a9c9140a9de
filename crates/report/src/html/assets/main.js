// Puts the page together: the findings at once, and the timeline when its data has been read.
import { countersSection } from "./counters.js";
import { button, el, section } from "./dom.js";
import { findingsSection } from "./findings.js";
import { flameSection } from "./flame.js";
import { framesSection } from "./frames.js";
import { tableSection } from "./kernels.js";
import { themeChanged } from "./plot.js";
import { Timeline } from "./timeline.js";

/**
 * @typedef {object} Page
 * @property {string} heading
 * @property {number[]} range from the first event to the last
 * @property {number[] | null} opening what the timeline shows at first
 * @property {import("./findings.js").Findings} findings
 * @property {Record<"kernels" | "zones", import("./kernels.js").Rows> & {counters: import("./counters.js").Counter[]}} table
 * @property {import("./flame.js").Flame} flame
 * @property {import("./frames.js").Frames | null} frames
 * @property {{tracks: import("./counters.js").Sampled[], omitted: number}} tracks
 * @property {import("./counters.js").Roofline | null} roofline
 */

/** @param {string} id */
function readData(id) {
  return JSON.parse(document.getElementById(id)?.textContent ?? "");
}

function themeButton() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  dark.onchange = themeChanged;
  return button("Light / dark", () => {
    const { dataset } = document.documentElement;
    dataset.theme = (dataset.theme ? dataset.theme === "dark" : dark.matches) ? "light" : "dark";
    themeChanged();
  });
}

/** @param {Page} page */
function showPage({ heading, range, opening, findings, table, flame, frames, tracks, roofline }) {
  /** @type {Timeline | undefined} */
  let timeline;
  /** @param {string} name */
  const locate = (name) => timeline?.locate(name);
  const waiting = section("timeline", "Timeline", [], el("p", "faint", "Reading…"));
  const { kernels, zones, counters } = table;
  const sections = [
    findingsSection(heading, findings),
    kernels.rows.length > 0 && tableSection("kernels", "Kernels and passes", kernels, locate),
    opening && waiting,
    frames && framesSection(frames, (start, ns) => timeline?.reveal(start, ns)),
    flame.nodes.length > 0 && flameSection(flame),
    zones.rows.length > 0 && tableSection("zones", "Zones", zones, locate),
    tracks.tracks.length + counters.length > 0 && countersSection(tracks, range, counters, kernels.rows, roofline),
  ].flatMap((part) => part || []);
  const links = sections.map((part) =>
    Object.assign(el("a", "", part.querySelector("h2")?.textContent ?? "Findings"), { href: `#${part.id}` }),
  );
  document.body.prepend(el("nav", "", el("span", "brand", "warpglass"), ...links, themeButton()), el("main", "", ...sections));

  const showTimeline = () => {
    try {
      timeline = new Timeline(readData("timeline-data"), range, opening ?? range);
      waiting.replaceWith(timeline.element);
    } catch (error) {
      waiting.lastElementChild?.replaceChildren("The timeline cannot be read. Was this file cut short?");
      throw error;
    }
  };
  addEventListener("DOMContentLoaded", () => requestAnimationFrame(() => setTimeout(showTimeline)));
}

showPage(readData("findings-data"));
