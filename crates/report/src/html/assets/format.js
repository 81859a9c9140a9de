// Numbers that the page itself works out. All others come formatted.

/** @param {number} value @param {string[]} units @param {number} step */
export function scaled(value, units = ["", " k", " M", " G", " T", " P"], step = 1000) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return `${Number(value.toPrecision(3))}${units[unit]}`;
}

/** For an axis. @param {number} ns */
export function roundDuration(ns) {
  return scaled(ns, [" ns", " µs", " ms", " s"]);
}

/** With three digits, as the tables have it. @param {number} ns */
export function duration(ns) {
  const [number, unit] = roundDuration(ns).split(" ");
  return `${unit === "ns" || Number(number) >= 100 ? number : Number(number).toPrecision(3)} ${unit}`;
}

/** @param {number} count */
export function bytes(count) {
  return scaled(count, [" B", " KiB", " MiB", " GiB", " TiB"], 1024);
}

/** A moment, to a precision of `step`. @param {number} ns @param {number} step */
export function moment(ns, step) {
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(Math.max(Math.abs(ns), step)) / 3)));
  const decimals = Math.max(0, 3 * power - Math.floor(Math.log10(Math.max(step, 1))));
  return `${(ns / 1000 ** power).toFixed(decimals)} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  const share = (100 * part) / (whole || 1);
  return part > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

/** @param {number} count */
export function grouped(count) {
  return count.toLocaleString("en-US");
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
