// What the page opens on: the verdict, the step, and the findings with links to their evidence.
import { linkTo } from "./address.js";
import { el, factList, nameLabel, withCode } from "./dom.js";
import { capitalised, grouped } from "./format.js";
import { filterNotice } from "./frame.js";
import { NEUTRAL, colourOf } from "./plot.js";
import { partsBar, shareBar } from "./shares.js";
import { rowLink } from "./table.js";

/**
 * @typedef {object} Finding
 * @property {string} code
 * @property {string} title
 * @property {{time: string, share: string} | null} cost
 * @property {string} text
 * @property {string} advice
 * @property {string | null} at its place in the user's code
 * @property {string | null} path
 * @property {import("./address.js").Link[]} links
 *
 * @typedef {{name: string, ns: number, time: string, share: string}} Leader
 *
 * @typedef {object} Findings
 * @property {string} heading
 * @property {string[]} context
 * @property {string[]} filter
 * @property {boolean} hasVerdict
 * @property {string | null} verdict
 * @property {{name: string, value: string, note: string}[]} tiles
 * @property {string[]} cautions
 * @property {Finding[]} findings
 * @property {string | null} noun what a step is called
 * @property {string[]} partNames
 * @property {number[] | null} parts of a steady step
 * @property {number} totalNs
 * @property {string} sharesTitle
 * @property {Leader[]} leaders
 * @property {Leader[]} pipelines estimates, of time that the passes hold too
 * @property {number} others
 * @property {string[][]} facts
 * @property {string[]} notes
 */

/** @param {Findings} data */
export function findingsSection(data) {
  const tiles = data.tiles.map(({ name, value, note }) =>
    el("div", "card padded", el("span", "faint", name), el("b", "", value), el("span", "faint", note)),
  );
  const nothing = data.hasVerdict && data.findings.length === 0 && el("p", "card padded faint", "No finding: none of the known problems takes a notable part of the time.");
  const facts = data.facts.length > 0 && el("div", "card padded facts", factList(data.facts));
  const parts = data.parts && el("div", "card padded parts", el("h3", "", `What fills a steady ${data.noun}`), ...partsBar(data.parts, data.partNames));
  const leaders = data.leaders.length > 0 && leadersCard(data);
  // The two columns should come out about equally long.
  const partsGoLeft = leaders && parts && data.findings.length < 2;
  const factsGoLeft = !partsGoLeft && data.findings.length < 4;
  const left = [...data.findings.map(findingCard), nothing, partsGoLeft && parts, factsGoLeft && facts];
  const right = [!partsGoLeft && parts, leaders, !factsGoLeft && facts];
  const columns = [left, right].filter((cards) => cards.some(Boolean)).map((cards) => el("div", "stack", ...cards));
  const section = el(
    "section",
    "",
    el("header", "", el("h1", "", data.heading), el("span", "faint", data.context.join("  ·  "))),
    filterNotice(data.filter),
    verdictLine(data),
    ...data.cautions.map((text) => el("p", "notice caution", ...withCode(text))),
    el("div", "tiles", ...tiles),
    el("div", "grid opening", ...columns),
    el("ul", "notes", ...data.notes.map((text) => el("li", "", ...withCode(text)))),
  );
  section.dataset.title = "Findings";
  return Object.assign(section, { id: "findings", tabIndex: -1 });
}

/** @param {Findings} data */
function verdictLine({ verdict, hasVerdict }) {
  if (!verdict) return undefined;
  if (!hasVerdict) return el("p", "verdict faint", `Verdict: ${verdict}.`);
  const [limit, ...reason] = verdict.split(":");
  return el("p", "verdict", el("b", "", capitalised(limit)), `${["", ...reason].join(":")}.`);
}

/** @param {Finding} finding */
function findingCard({ code, title, cost, text, advice, at, path, links }) {
  const price = cost && el("span", "cost", el("b", "", cost.time), el("span", "faint", cost.share));
  const evidence = el("p", "", `${text} `, el("span", "actions", ...links.map(linkTo)));
  const place = at && Object.assign(el("code", "at", at), { title: path ?? "" });
  const card = el("article", "card padded finding", el("h3", "", title, place), price, evidence, el("p", "faint", ...withCode(advice)));
  card.dataset.code = code;
  return card;
}

/** @param {Findings} data */
function leadersCard({ leaders, pipelines, others, totalNs, sharesTitle }) {
  const [shares, inside] = [leaders, pipelines].map((all) => all.map((leader) => {
    const label = rowLink("", "kernels", leader.name);
    label.append(nameLabel(leader.name, colourOf(leader.name)));
    return { ...leader, label, colour: colourOf(leader.name) };
  }));
  const rest = others > 0 && el("div", "leader faint", nameLabel(`${grouped(others)} more`, NEUTRAL));
  const estimates = inside.length > 0 && el("div", "below pipelines", el("h3", "", "Pipelines inside the passes ", el("span", "faint", "estimated")), ...shareBar(inside, totalNs));
  return el("div", "card padded", el("h3", "", sharesTitle), ...shareBar(shares, totalNs), rest, estimates);
}
