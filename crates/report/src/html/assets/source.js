// A kernel's source or instructions, with each line's share of its time.
import { followAddress, linkTo, remember, setting } from "./address.js";
import { button, el, factList, meter, section, withCode } from "./dom.js";
import { grouped } from "./format.js";
import { rowLink } from "./table.js";

/**
 * @typedef {[number: number | null, text: string, fraction: number, cells: string[] | null]} CodeLine
 * @typedef {{name: string, shader: string | null, columns: string[], lines: (CodeLine | null)[]}} Listing
 * @typedef {{listings: Listing[], notes: string[]}} CodeView
 *
 * @typedef {object} Annotated
 * @property {string} name
 * @property {string} heading
 * @property {string[][]} facts
 * @property {string[]} cautions
 * @property {{place: string, share: string, fraction: number, reason: string | null}[]} top
 * @property {CodeView} source its instructions, if it has no source
 * @property {CodeView} [disassembly]
 *
 * @typedef {{kernels: Annotated[], omitted: number}} Sources
 */

const HOT_COLOUR = "#f5a55a";

/** @param {Sources} sources */
export function sourceSection({ kernels, omitted }) {
  const chosen = () => kernels.find(({ name }) => name === setting("source.kernel"));
  /** @param {import("./address.js").Settings} changes */
  const change = (changes) => {
    remember("source", changes);
    refresh();
  };
  const picker = Object.assign(el("select", "", ...kernels.map(({ name }) => new Option(name, name))), { ariaLabel: "Kernel" });
  picker.onchange = () => change({ "source.kernel": picker.value, "source.line": "" });
  const toggle = button("Instructions", () => change({ "source.disassembly": setting("source.disassembly") ? "" : "1" }));
  const body = el("div", "stack");
  function refresh() {
    const kernel = chosen() ?? kernels[0];
    const lacks = (!kernel || (omitted > 0 && setting("source.kernel") && !chosen())) && el("p", "notice", "The page has no room for the kernel that was asked for; warpglass annotate shows it.");
    if (lacks) return body.replaceChildren(lacks);
    const view = (setting("source.disassembly") && kernel.disassembly) || kernel.source;
    picker.value = kernel.name;
    Object.assign(toggle, { hidden: !kernel.disassembly, ariaPressed: String(view === kernel.disassembly) });
    const notes = el("ul", "notes", ...view.notes.map((note) => el("li", "", ...withCode(note))));
    const listing = Object.assign(el("div", "card listing", el("table", "", ...view.listings.map(listingRows))), { tabIndex: 0 });
    body.replaceChildren(overviewCard(kernel), listing, notes);
    requestAnimationFrame(() => scrollToLine(listing));
  }
  followAddress(refresh);
  const left = omitted > 0 && el("p", "faint", `The page has no room for ${grouped(omitted)} shorter kernels.`);
  return section("source", "Source", [picker, toggle], body, left);
}

/** @param {Annotated} kernel */
function overviewCard({ name, heading, facts, cautions, top }) {
  const lines = top.map(({ place, share, fraction, reason }) => {
    const link = linkTo({ text: place, section: "source", settings: { "source.kernel": name, "source.line": place, "source.disassembly": "" } });
    return el("div", "leader", el("span", "name", link, reason && el("span", "faint words", ` ${reason}`)), meter(fraction, HOT_COLOUR), el("span", "figure", share));
  });
  const costliest = lines.length > 0 && el("div", "top-lines", el("h3", "", "Costliest lines"), ...lines);
  const title = el("div", "bar", el("h3", "", heading), rowLink("Show its row", "kernels", name));
  return el("div", "card padded facts", title, ...cautions.map((text) => el("p", "notice caution", text)), el("div", "grid", factList(facts), costliest));
}

/** Puts the line that the address names in the middle, or else the costliest. @param {HTMLElement} listing */
function scrollToLine(listing) {
  const rows = [...listing.querySelectorAll("tr")];
  const fractionOf = (/** @type {HTMLElement} */ row) => Number(row.dataset.fraction ?? 0);
  const row = rows.find((own) => own.matches(".marked")) ?? rows.reduce((best, own) => (fractionOf(own) > fractionOf(best) ? own : best), rows[0]);
  if (!row) return;
  listing.scrollTop = row.offsetTop - listing.clientHeight / 2;
  if (row.contains(document.activeElement)) row.scrollIntoView({ block: "nearest" });
}

/** @param {Listing} listing */
function listingRows({ name, shader, columns, lines }) {
  const file = name.split(/[/\\]/).at(-1) || "<source>";
  const rows = lines.map((line) => {
    const [number, text, fraction, cells] = line ?? [null, "⋯", 0, null];
    const [share, ...others] = cells ?? columns.map(() => "");
    const figures = [...others, String(number ?? "")].map((cell) => el("td", "figure faint", cell));
    const row = el("tr", cells ? "" : "idle", el("td", "figure share", fraction >= 0.005 && meter(fraction, HOT_COLOUR), share), ...figures, el("td", "code", text));
    row.dataset.fraction = String(fraction);
    row.style.background = `color-mix(in srgb, ${HOT_COLOUR} ${Math.round(35 * fraction)}%, transparent)`;
    if (setting("source.line") === `${file}:${number}`) Object.assign(row, { className: "marked takes-focus", tabIndex: -1 });
    return row;
  });
  const headings = [...[...columns, "line"].map((text) => el("th", "figure", text)), el("th", "code", shader ? `${name}, in ${shader}` : name)];
  return el("tbody", "", el("tr", "", ...headings), ...rows);
}
