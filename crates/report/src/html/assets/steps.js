// The time of every step or frame, one of them in detail, and the slow ones explained.
import { followAddress, linkTo, remember, setting } from "./address.js";
import { button, el, section } from "./dom.js";
import { capitalised, duration, grouped, moment, roundDuration } from "./format.js";
import { timeByName } from "./meanwhile.js";
import { LANE_HEIGHT, LanePainter } from "./lane-painter.js";
import { sliceFrom } from "./lanes.js";
import { NEUTRAL, axes, nearest, plot } from "./plot.js";
import { partsBar } from "./shares.js";
import { explorable } from "./tip.js";
import { ranked } from "./track-list.js";

/**
 * @typedef {{number: number, start: number, ns: number, state: string, parts: number[] | null}} Step
 * @typedef {{number: number, time: string, ratio: string, cause: string, link: import("./address.js").Link}} SlowStep
 * @typedef {object} Steps
 * @property {string} noun
 * @property {number} process
 * @property {Step[]} list
 * @property {boolean} isThinned
 * @property {number | null} typical
 * @property {number} medianNs
 * @property {string} method
 * @property {SlowStep[]} slow
 */

/** @typedef {import("./lanes.js").Track} Track */

/** The most lanes of a track that the picture of one step shows. */
const STRIP_LANES = 3;

/** @param {Steps} steps @param {string[]} partNames @param {import("./lanes.js").Tracks} tracks */
export function stepsSection(steps, partNames, tracks) {
  const { noun, list, slow } = steps;
  const numbered = (/** @type {unknown} */ number) => list.find((step) => step.number === number);
  const chosen = () => numbered(Number(setting("step"))) ?? numbered(steps.typical) ?? list[0];
  /** @param {string} number */
  const choose = (number) => {
    remember("steps", { step: number });
    refresh();
  };
  const times = timesPlot(steps, chosen, (step) => choose(String(step.number)));
  const strip = stepStrip(tracks, steps.process, chosen);
  const [title, figures] = [el("div", "bar"), el("div", "grid")];
  function refresh() {
    const { number, start, ns, state, parts } = chosen();
    const name = `${capitalised(noun)} ${number}: ${duration(ns)}`;
    const note = number === steps.typical ? `a typical ${noun}, the nearest to the median` : state;
    const open = linkTo({ text: "Open in the timeline", section: "timeline", settings: { view: `${start},${ns}`, select: "" } });
    title.replaceChildren(el("h3", "", `${name} `, el("span", "faint", note)), open);
    const filling = parts && el("div", "", el("h3", "", "What fills it"), ...partsBar(parts, partNames));
    figures.replaceChildren(...[filling ?? [], timeByName(tracks, "work", steps.process, start, start + ns)].flat());
    [times, strip].forEach((part) => part.redraw());
  }
  followAddress(refresh);
  const thinned = steps.isThinned ? ` The plot has evenly spaced ${noun}s, and the slowest between them.` : "";
  const legend = el("p", "faint", `${steps.method}. The dashed line is the median, and grey ${noun}s do not count as steady; they may be cut off at the top.${thinned} Click one, or use the arrow keys and Enter.`);
  const one = el("div", "card padded below one-step", title, strip.element, figures);
  const typical = steps.typical !== null && button(`Typical ${noun}`, () => choose(""));
  return section("steps", `${capitalised(noun)}s`, [typical], el("div", "card padded", times.element, legend), one, slow.length > 0 && slowTable(slow, noun));
}

/** @param {Steps} steps @param {() => Step} chosen @param {(step: Step) => void} choose */
function timesPlot({ noun, list, slow, medianNs }, chosen, choose) {
  // A step of warm-up may take a hundred times as long as the rest, and is cut off at the top.
  const steady = list.filter(({ state }) => state === "steady");
  const times = (steady.length ? steady : list).map(({ ns }) => Math.max(ns, 1));
  const [least, most] = [Math.min(medianNs || 1, ...times), Math.max(...times)];
  // One stall must not flatten every other step.
  const log = most > 8 * medianNs;
  const up = { low: log ? Math.max(least, medianNs / 10) / 2 : 0, high: most * 1.2, log, text: roundDuration };
  const [first, last] = [list[0].number, list[list.length - 1].number];
  const across = { low: first - 0.5, high: last + 0.5, text: (/** @type {number} */ number) => (Number.isInteger(number) ? grouped(number) : "") };
  const slowNumbers = new Set(slow.map(({ number }) => number));
  /** @type {(step: Step) => number[]} */
  let place = () => [0, 0];
  const { canvas, redraw } = plot(`The time of each ${noun}`, 150, (surface) => {
    const { pen, theme } = surface;
    const { x, y, left, right, bottom } = axes(surface, across, up);
    place = ({ number, ns }) => [x(number), y(Math.max(up.low, Math.min(ns, up.high)))];
    const width = Math.max(1, (x(1) - x(0)) * 0.8);
    const isMarked = (/** @type {Step} */ step) => step === chosen() || slowNumbers.has(step.number);
    for (const step of [...list.filter((own) => !isMarked(own)), ...list.filter(isMarked)]) {
      const [[centre, top], size] = [place(step), isMarked(step) ? Math.max(width, 2.5) : width];
      const usual = step.state === "steady" ? theme.accent : NEUTRAL;
      pen.fillStyle = step === chosen() ? theme.ink : slowNumbers.has(step.number) && step.state === "steady" ? theme.bad : usual;
      pen.fillRect(centre - size / 2, bottom, size, Math.min(-1, top - bottom));
    }
    pen.fillStyle = theme.ink;
    for (let dash = left; dash < right; dash += 8) pen.fillRect(dash, y(medianNs), 4, 1);
  });
  const element = explorable(canvas, {
    count: list.length,
    // Where several share a pixel, the one whose top is nearest is meant.
    at: (x, y) => nearest(list, (step) => Math.abs(place(step)[0] - x) + Math.max(0, place(step)[1] - y) / 20, 60),
    place: (index) => place(list[index]),
    tip: (index) => {
      const { number, start, ns, state } = list[index];
      return { title: `${noun} ${number}`, facts: [["time", duration(ns)], ["starts at", moment(start, ns / 10)], ["state", state]] };
    },
    choose: (index) => choose(list[index]),
    first: () => list.indexOf(chosen()),
  });
  return { element, redraw };
}

/** The GPU, and the busiest of the queues and of the threads that are used in one step.
 * @param {import("./lanes.js").Tracks} tracks @param {number} process @param {() => Step} chosen */
function stepStrip(tracks, process, chosen) {
  const element = el("div", "strip");
  const { leading, rest } = ranked(tracks.list.filter((track) => track.process === process));
  const all = [...leading, ...rest];
  /** @type {Map<Track, {row: HTMLElement, redraw: () => void}>} */
  const rows = new Map();
  /** @param {Track} track */
  const rowOf = (track) => {
    const lanes = track.lanes.slice(0, STRIP_LANES);
    const { canvas, redraw } = plot(track.name, LANE_HEIGHT * lanes.length, (surface) => {
      new LanePainter(surface, tracks, { start: chosen().start, length: Math.max(1, chosen().ns) }).track({ ...track, lanes });
    });
    return { row: el("div", `track ${track.role}`, el("div", "label", el("span", "", track.name)), canvas), redraw };
  };
  const redraw = () => {
    const { start, ns } = chosen();
    const used = all.filter(({ lanes: [lane] }) => lane.starts[sliceFrom(lane, start)] < start + ns);
    const shown = ["gpu", "zones", "work", "host", "samples"].flatMap((role) => [...used, ...leading].find((track) => track.role === role) ?? []);
    const pictures = shown.map((track) => rows.get(track) ?? rowOf(track));
    pictures.forEach((picture, place) => rows.set(shown[place], picture));
    element.replaceChildren(...pictures.map(({ row }) => row));
    pictures.forEach((picture) => picture.redraw());
  };
  return { element, redraw };
}

/** @param {SlowStep[]} slow @param {string} noun */
function slowTable(slow, noun) {
  const rows = slow.map(({ number, time, ratio, cause, link }) => {
    const name = el("td", "", linkTo({ ...link, text: `${noun} ${number}` }));
    return el("tr", "", name, el("td", "figure", time), el("td", "figure", ratio), el("td", "prose", cause));
  });
  const headings = ["slowest", "time", "of median", "what took longer than usual"].map((text) => el("th", "text", text));
  return el("div", "card scroll below slow", el("table", "", el("thead", "", el("tr", "", ...headings)), el("tbody", "", ...rows)));
}
