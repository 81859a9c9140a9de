// Canvases that follow their size and the theme, axes, and the colours of names.
import { el } from "./dom.js";

/** @typedef {Record<"card" | "ink" | "faint" | "line" | "wash" | "accent" | "bad" | "idle", string>} Theme */
/** @typedef {{pen: CanvasRenderingContext2D, width: number, height: number, theme: Theme}} Surface */

/** All are light enough for dark text, in either theme. */
export const PALETTE = ["#6ea3f7", "#f5a55a", "#5fc79a", "#e98197", "#b197f0", "#58c4d8", "#dcc353", "#c9a088"];
export const NEUTRAL = "#a9b3c3";
export const ZONE_COLOUR = "#b4c6e8";
export const ON_COLOUR = "#10141b";

/** @type {Map<string, string>} */
const colours = new Map();

/** The first names to be asked for get the most distinct colours. @param {string} name */
export function colourOf(name) {
  const hue = (colours.size * 137.5) % 360;
  const colour = colours.get(name) ?? PALETTE[colours.size] ?? `hsl(${hue} 45% 72%)`;
  colours.set(name, colour);
  return colour;
}

/** @type {Theme | undefined} */
let knownTheme;
addEventListener("themechange", () => (knownTheme = undefined));

function readTheme() {
  const probe = document.body.appendChild(el("i"));
  const entries = ["card", "ink", "faint", "line", "wash", "accent", "bad", "idle"].map((name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  });
  probe.remove();
  return /** @type {Theme} */ (Object.fromEntries(entries));
}

/** A canvas that is drawn only while it is in sight.
 * @param {string} label @param {number} height @param {(surface: Surface) => void} draw */
export function plot(label, height, draw) {
  const canvas = Object.assign(el("canvas"), { role: "img", ariaLabel: label });
  canvas.style.height = `${height}px`;
  let [isDue, isStale, isInSight] = [false, true, false];
  const paint = () => {
    isDue = false;
    const pen = isStale && isInSight && canvas.getContext("2d");
    if (!pen || !canvas.clientWidth) return;
    isStale = false;
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11.5px Inter, system-ui, sans-serif";
    pen.textBaseline = "middle";
    // Without ligatures, which would turn the x of 8x8 into another sign.
    pen.textRendering = "optimizeSpeed";
    draw({ pen, width, height, theme: (knownTheme ??= readTheme()) });
  };
  const redraw = () => {
    isStale = true;
    if (isDue || !isInSight) return;
    isDue = true;
    requestAnimationFrame(paint);
  };
  const onSight = (/** @type {IntersectionObserverEntry[]} */ entries) => {
    isInSight = entries[entries.length - 1].isIntersecting;
    paint();
  };
  new IntersectionObserver(onSight, { rootMargin: "300px" }).observe(canvas);
  new ResizeObserver(redraw).observe(canvas);
  addEventListener("themechange", redraw);
  addEventListener("beforeprint", () => {
    isInSight = true;
    paint();
  });
  return { canvas, redraw };
}

/** Writes as much of `text` as fits.
 * @param {CanvasRenderingContext2D} pen @param {string} text
 * @param {number} x @param {number} y @param {number} room */
export function fitText(pen, text, x, y, room) {
  if (room < 22) return;
  const width = pen.measureText(text).width;
  const kept = Math.floor((text.length * (room - 12)) / width);
  if (width <= room || kept > 3) pen.fillText(width <= room ? text : `${text.slice(0, kept)}…`, x, y, room);
}

/** About `count` round values. @param {number} low @param {number} high @param {number} count */
export function ticks(low, high, count) {
  const rough = (high - low) / Math.max(count, 1) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  const length = Math.min(Math.floor(high / step) - first + 1, 50);
  return { step, values: Array.from({ length }, (_, index) => (first + index) * step) };
}

/** @typedef {{low: number, high: number, text: (value: number, step: number) => string, log?: boolean, unit?: number}} Axis */

/** The unit in which an axis of bytes has round ticks. @param {number} most */
export function byteUnit(most) {
  return 1024 ** Math.max(0, Math.floor(Math.log2(Math.abs(most)) / 10));
}

/** @param {Axis} axis @param {number} from @param {number} to @param {number} spacing */
function scaleOf({ low, high, log, unit = 1 }, from, to, spacing) {
  const warp = log ? Math.log10 : Number;
  const count = Math.abs(to - from) / spacing;
  const even = ticks(low / unit, high / unit, count);
  let values = even.values.map((value) => value * unit);
  if (log && high / low > 8) {
    const decades = ticks(warp(low) - 1, warp(high), 49).values.filter(Number.isInteger);
    const factors = warp(high / low) * 3 < count ? [1, 2, 5] : [1];
    values = decades.flatMap((power) => factors.map((factor) => factor * 10 ** power));
  }
  /** @param {number} value */
  const at = (value) => from + ((to - from) * (warp(value) - warp(low))) / (warp(high) - warp(low) || 1);
  return { at, step: even.step, values: values.filter((value) => value >= low && value <= high) };
}

/** Draws the grid, and gives the place of values on it.
 * @param {Surface} surface @param {Axis} across @param {Axis} up */
export function axes({ pen, width, height, theme }, across, up) {
  const [left, right, top, bottom] = [62, width - 12, 10, height - 22];
  const [x, y] = [scaleOf(across, left, right, 76), scaleOf(up, bottom, top, 28)];
  pen.textAlign = "right";
  for (const value of y.values) {
    pen.fillStyle = theme.line;
    pen.fillRect(left, Math.round(y.at(value)), right - left, 1);
    pen.fillStyle = theme.faint;
    pen.fillText(up.text(value, y.step), left - 7, y.at(value));
  }
  pen.textAlign = "center";
  for (const value of x.values) {
    pen.fillRect(Math.round(x.at(value)), bottom, 1, 4);
    pen.fillText(across.text(value, x.step), Math.min(x.at(value), width - 24), bottom + 13);
  }
  pen.textAlign = "left";
  return { x: x.at, y: y.at, left, right, bottom };
}

/** The position of the item nearest to the pointer, within `reach`.
 * @template Item @param {Item[]} items @param {(item: Item) => number} distance @param {number} reach */
export function nearest(items, distance, reach) {
  /** @type {number | undefined} */
  let best;
  items.forEach((item, index) => {
    const own = distance(item);
    if (own < reach) [best, reach] = [index, own];
  });
  return best;
}
