// Counters over time and by kernel, and the roofline.
import { el, meter, section } from "./dom.js";
import { bytes, grouped, moment, scaled } from "./format.js";
import { axes, byteUnit, colourOf, fitText, nearest, plot } from "./plot.js";
import { explorable } from "./tip.js";

/**
 * @typedef {{name: string, process: string, unit: string, range: string, points: number[][]}} Sampled
 * @typedef {{name: string, description: string, isPercent: boolean}} Counter
 * @typedef {{name: string, intensity: number, rate: number}} RoofPoint
 * @typedef {{points: RoofPoint[], peaks: [flops: number, bytes: number] | null}} Roofline
 */

/**
 * @param {{tracks: Sampled[], omitted: number}} sampled @param {number[]} range
 * @param {Counter[]} counters @param {import("./kernels.js").Row[]} rows @param {Roofline | null} roofline
 */
export function countersSection({ tracks, omitted }, range, counters, rows, roofline) {
  const namesProcesses = tracks.some(({ process }) => process !== tracks[0].process);
  const byRow = [roofline && rooflineCard(roofline), ...counters.map((counter) => counterCard(counter, rows))];
  const overTime = tracks.map((track) => trackCard(track, range, namesProcesses));
  const left = omitted > 0 && el("p", "faint", `${grouped(omitted)} more are left out; --process picks among them.`);
  return section("counters", "Counters", [], el("div", "grid", ...byRow, ...overTime), left);
}

/** @param {Sampled} track @param {number[]} range @param {boolean} namesProcess */
function trackCard({ name, process, unit, range, points }, [low, high], namesProcess) {
  const values = points.map(([, value]) => value);
  const [least, most] = [Math.min(0, ...values), Math.max(...values, unit === "percent" ? 100 : -Infinity) || 1];
  /** @param {number} value */
  const text = (value) => (unit === "bytes" ? bytes(value) : scaled(value));
  const round = unit === "bytes" ? byteUnit(most) : 1;
  /** @type {(point: number[]) => number[]} */
  let place = () => [0, 0];
  const { canvas } = plot(name, 140, (surface) => {
    const { pen, theme } = surface;
    const { x, y, right } = axes(surface, { low, high, text: moment }, { low: least, high: most * 1.05, text, unit: round });
    place = ([at, value]) => [x(at), y(value)];
    points.forEach(([at, value], index) => {
      pen.lineTo(x(at), y(value));
      pen.lineTo(index + 1 < points.length ? x(points[index + 1][0]) : right, y(value));
    });
    Object.assign(pen, { strokeStyle: theme.accent, fillStyle: theme.accent, lineWidth: 1.5 }).stroke();
    pen.lineTo(right, y(0));
    pen.lineTo(x(points[0][0]), y(0));
    Object.assign(pen, { globalAlpha: 0.15 }).fill();
  });
  const picture = explorable(canvas, {
    count: points.length,
    at: (x) => [points.findLastIndex((point) => place(point)[0] <= x)].find((index) => index >= 0),
    place: (index) => place(points[index]),
    tip: (index) => ({ title: name, facts: [[unit || "value", text(points[index][1])], ["since", moment(points[index][0], (high - low) / 1000)]] }),
  });
  return el("div", "card padded", el("h3", "", `${name} `, el("span", "faint", namesProcess ? `${range}, ${process}` : range)), picture);
}

/** @param {Counter} counter @param {import("./kernels.js").Row[]} rows */
function counterCard({ name, description, isPercent }, rows) {
  const measured = rows.flatMap((row) => {
    const figure = Object.hasOwn(row.counters, name) && row.counters[name];
    return figure ? [{ row, figure }] : [];
  });
  const shown = measured.slice(0, 8);
  const most = isPercent ? 100 : Math.max(...shown.map(({ figure }) => figure[0])) || 1;
  const lines = shown.map(({ row, figure }) =>
    el("div", "measure", el("code", "", row.name), meter(figure[0] / most, colourOf(row.name)), el("span", "figure", figure[1])),
  );
  const scope = measured.length > shown.length ? " of the longest rows" : "";
  return shown.length > 0 && el("div", "card padded", el("h3", "", name, el("span", "faint", scope)), el("p", "faint", description), ...lines);
}

/** @param {Roofline} roofline */
function rooflineCard({ points, peaks }) {
  /** @param {number[]} values */
  const axis = (values) => ({ low: Math.min(...values) / 4, high: Math.max(...values) * 4, log: true, text: (/** @type {number} */ value) => scaled(value) });
  const across = axis([...points.map(({ intensity }) => intensity), ...(peaks ? [peaks[0] / peaks[1]] : [])]);
  const up = axis([...points.map(({ rate }) => rate), ...(peaks ? [peaks[0]] : [])]);
  /** @type {(point: RoofPoint) => number[]} */
  let place = () => [];
  const { canvas } = plot("Roofline", 260, (surface) => {
    const { pen, theme, width } = surface;
    const { x, y } = axes(surface, across, up);
    place = ({ intensity, rate }) => [x(intensity), y(rate)];
    if (peaks) {
      const from = Math.max(across.low, up.low / peaks[1]);
      for (const at of [from, peaks[0] / peaks[1], across.high]) pen.lineTo(x(at), y(Math.min(peaks[0], at * peaks[1])));
      Object.assign(pen, { strokeStyle: theme.ink, lineWidth: 1.5 }).stroke();
    }
    points.forEach((point, index) => {
      const [px, py] = place(point);
      pen.beginPath();
      pen.arc(px, py, 5, 0, 2 * Math.PI);
      Object.assign(pen, { fillStyle: colourOf(point.name) }).fill();
      pen.fillStyle = theme.faint;
      if (index < 4) fitText(pen, point.name, px + 9, py, Math.min(140, width - px - 9));
    });
  });
  const picture = explorable(canvas, {
    count: points.length,
    at: (x, y) => nearest(points, (point) => Math.hypot(place(point)[0] - x, place(point)[1] - y), 12),
    place: (index) => place(points[index]),
    tip: (index) => {
      const { name, intensity, rate } = points[index];
      return { title: name, facts: [["operations a byte", scaled(intensity)], ["operations a second", scaled(rate)]] };
    },
  });
  const roof = peaks ? "The line is the device's peak." : "The trace does not give the device's peaks, so no roof is drawn.";
  const legend = el("p", "faint", `Floating-point operations a second, against those for each byte of device memory. ${roof}`);
  return el("div", "card padded roofline", el("h3", "", "Roofline"), picture, legend);
}
