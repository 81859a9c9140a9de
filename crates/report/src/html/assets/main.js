// Puts the page together: the findings at once, and the rest when its data has been read.
import { countersSection } from "./counters.js";
import { button, el } from "./dom.js";
import { findingsSection } from "./findings.js";
import { flameSection } from "./flame.js";
import { framesSection } from "./frames.js";
import { tableSection } from "./kernels.js";
import { themeChanged } from "./plot.js";
import { Timeline } from "./timeline.js";

/**
 * @typedef {object} Data
 * @property {import("./findings.js").Findings} findings
 * @property {import("./flame.js").Flame} flame
 * @property {import("./counters.js").Roofline | null} roofline
 * @property {Record<"kernels" | "zones", import("./kernels.js").Rows> & TablesBeside} tables
 * @property {Plots} plots
 * @property {import("./lanes.js").TimelineData} timeline
 *
 * @typedef {{counters: import("./counters.js").Counter[], runs: import("./kernels.js").Rows[]}} TablesBeside
 *
 * @typedef {object} Plots
 * @property {number[]} range from the first event to the last
 * @property {number[] | null} opening what the timeline shows at first
 * @property {import("./frames.js").Frames | null} frames
 * @property {{tracks: import("./counters.js").Sampled[], omitted: number}} tracks
 */

/** @template {keyof Data} Id @param {Id} id @returns {Data[Id]} */
function readData(id) {
  return JSON.parse(document.getElementById(`${id}-data`)?.textContent ?? "");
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

function laterSections() {
  const { range, opening, frames, tracks } = readData("plots");
  const [{ kernels, zones, counters, runs }, flame] = [readData("tables"), readData("flame")];
  const timeline = opening && new Timeline(readData("timeline"), range, opening);
  /** @param {string} name */
  const locate = (name) => timeline?.locate(name);
  const hasCounters = tracks.tracks.length + counters.length > 0;
  return [
    kernels.rows.length > 0 && tableSection("kernels", "Kernels and passes", kernels, locate),
    ...runs.map((rows, index) => tableSection(`run-${index}`, "Whole run", rows, locate)),
    timeline?.element,
    frames && framesSection(frames, (start, ns) => timeline?.reveal(start, ns)),
    flame.nodes.length > 0 && flameSection(flame),
    zones.rows.length > 0 && tableSection("zones", "Zones", zones, locate),
    hasCounters && countersSection(tracks, range, counters, kernels.rows, readData("roofline")),
  ].flatMap((part) => part || []);
}

/** @param {HTMLElement} part */
function linkTo(part) {
  return Object.assign(el("a", "", part.querySelector("h2")?.textContent ?? "Findings"), { href: `#${part.id}` });
}

function showPage() {
  const [findings, pending, theme] = [findingsSection(readData("findings")), el("p", "faint pending", "Reading…"), themeButton()];
  document.body.prepend(el("nav", "", el("span", "brand", "warpglass"), linkTo(findings), theme), el("main", "", findings, pending));
  const showRest = () => {
    pending.classList.remove("pending");
    pending.textContent = "The rest of this page cannot be read. Was the file cut short?";
    const sections = laterSections();
    pending.replaceWith(...sections);
    theme.before(...sections.map(linkTo));
  };
  addEventListener("DOMContentLoaded", () => requestAnimationFrame(() => setTimeout(showRest)));
}

showPage();
