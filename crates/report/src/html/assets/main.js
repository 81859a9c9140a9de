// Puts the page together: the findings at once, and the rest when its data has been read.
import { callersSection } from "./callers.js";
import { countersSection } from "./counters.js";
import { el, readBlock, section } from "./dom.js";
import { findingsSection } from "./findings.js";
import { flameGraph } from "./flame.js";
import { Frame } from "./frame.js";
import { kernelsSection } from "./kernels.js";
import { Tracks } from "./lanes.js";
import { memorySection } from "./memory.js";
import { operatorsSection } from "./operators.js";
import { sourceSection } from "./source.js";
import { stepsSection } from "./steps.js";
import { Timeline } from "./timeline.js";

/**
 * @typedef {object} Data
 * @property {import("./findings.js").Findings} findings
 * @property {import("./flame.js").Flame} flame
 * @property {import("./counters.js").Roofline | null} roofline
 * @property {Record<"kernels" | "zones", import("./kernels.js").Rows> & TablesBeside} tables
 * @property {import("./callers.js").Callers | null} callers
 * @property {Record<"operators" | "modules", import("./operators.js").Operators | null>} operators
 * @property {import("./source.js").Sources | null} source
 * @property {import("./memory.js").Memory | null} memory
 * @property {Plots} plots
 * @property {import("./lanes.js").TimelineData} timeline
 *
 * @typedef {{counters: import("./counters.js").Counter[], runs: import("./kernels.js").Rows[]}} TablesBeside
 *
 * @typedef {object} Plots
 * @property {number[]} range from the first event to the last
 * @property {number[] | null} opening the time of the GPU's work
 * @property {import("./steps.js").Steps | null} steps
 * @property {{tracks: import("./counters.js").Sampled[], omitted: number}} tracks
 */

/** @template {keyof Data} Id @param {Id} id @returns {Data[Id]} */
function readData(id) {
  return readBlock(id);
}

/** The timeline opens on a few steps round the typical one, or else on all GPU work.
 * @param {Plots} plots @param {Tracks} tracks */
function openingOf({ opening, steps }, tracks) {
  const step = steps?.list.find(({ number }) => number === steps.typical);
  const views = step ? [1, 0.25, 0].map((more) => [step.start - more * step.ns, step.start + (1 + more) * step.ns]) : [];
  return views.find(([start, end]) => tracks.holds(start, end)) ?? opening;
}

/** @param {import("./findings.js").Findings} findings */
function laterSections({ partNames }) {
  const [plots, { kernels, zones, counters, runs }, flame] = [readData("plots"), readData("tables"), readData("flame")];
  const tracks = new Tracks(readData("timeline"), plots.steps);
  /** A kernel may be named after its zone. @type {import("./inspector.js").TableOf} */
  const tableOf = (name, isZone) => ((isZone ? zones : kernels).rows.some((row) => row.name === name) ? (isZone ? "zones" : "kernels") : undefined);
  const [callers, source, memory] = [readData("callers"), readData("source"), readData("memory")];
  const { operators, modules } = readData("operators");
  /** @type {import("./kernels.js").Elsewhere} */
  const elsewhere = {
    holdsCall: (name, start, ns) => Boolean(tracks.findCall(name, start, ns)),
    hasSource: (name) => Boolean(source?.kernels.some((kernel) => kernel.name === name)),
  };
  const opening = openingOf(plots, tracks);
  const zoneGraph = flame.nodes.length > 0 && flameGraph("flame", flame, "Zones, and under each the work inside it; a gap is time in which that zone ran nothing.");
  const hasCounters = plots.tracks.tracks.length + counters.length > 0;
  return [
    plots.steps && stepsSection(plots.steps, partNames, tracks),
    opening && new Timeline(tracks, plots.range, opening, tableOf).element,
    kernels.rows.length > 0 && kernelsSection("kernels", "Kernels and passes", kernels, elsewhere),
    ...runs.map((rows, index) => kernelsSection(`run-${index}`, "Whole run", rows, elsewhere)),
    source && sourceSection(source),
    callers && callersSection(callers),
    operators && operatorsSection("operators", "Operators", operators),
    modules && operatorsSection("modules", "Modules", modules),
    zones.rows.length > 0 && kernelsSection("zones", "Zones", zones, elsewhere),
    zoneGraph && section("flame", "Flame graph", zoneGraph.tools, ...zoneGraph.parts),
    memory && memorySection(memory),
    hasCounters && countersSection(plots.tracks, plots.range, counters, kernels.rows, readData("roofline")),
  ].flatMap((part) => part || []);
}

function showPage() {
  const [findings, pending] = [readData("findings"), el("p", "faint pending", "Reading…")];
  const frame = new Frame(findings.filter);
  frame.add(findingsSection(findings));
  frame.main.append(pending);
  const showRest = () => {
    pending.classList.remove("pending");
    pending.textContent = "The rest of this page cannot be read. Was the file cut short?";
    frame.add(...laterSections(findings));
    pending.remove();
    frame.finish();
  };
  // A tab in the background has no animation frames, and nothing to paint first.
  addEventListener("DOMContentLoaded", () => (document.hidden ? showRest() : requestAnimationFrame(() => setTimeout(showRest))));
}

showPage();
