// What is round the sections of a page: the bar of links, and the choice of theme.
import { currentSection, followAddress, linkTo, remember, showSection } from "./address.js";
import { button, el } from "./dom.js";

/** A section is being read if it holds this height of the window. */
const READING_Y = 140;

function themeButton() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const announce = () => dispatchEvent(new Event("themechange"));
  dark.onchange = announce;
  return button("Theme", () => {
    const { dataset } = document.documentElement;
    dataset.theme = (dataset.theme ? dataset.theme === "dark" : dark.matches) ? "light" : "dark";
    announce();
  });
}

/** @param {string[]} filter its options */
export function filterNotice(filter) {
  return filter.length > 0 && el("p", "notice filter", "This page shows only what the filter keeps: ", el("code", "", filter.join(" ")));
}

export class Frame {
  links = el("div", "links");
  main = el("main");
  /** @type {HTMLElement[]} */
  sections = [];

  /** @param {string[]} filter its options, a sign of which stays in sight */
  constructor(filter) {
    const notice = filter.length > 0 && Object.assign(el("span", "badge", "filtered"), { title: filter.join(" ") });
    document.body.prepend(el("nav", "", el("span", "brand", "warpglass"), this.links, notice, themeButton()), this.main);
  }

  /** @param {HTMLElement[]} sections */
  add(...sections) {
    this.sections.push(...sections);
    this.main.append(...sections);
    const titleOf = (/** @type {HTMLElement} */ section) => section.dataset.title ?? section.querySelector("h2")?.textContent ?? "";
    this.links.append(...sections.map((section) => linkTo({ text: titleOf(section), section: section.id, settings: {} })));
  }

  /** Once every section is there, goes where the address says, and from then on keeps it true. */
  finish() {
    this.main.classList.add("finished");
    if (currentSection()) showSection();
    followAddress(() => this.markLink());
    addEventListener("scroll", () => {
      remember(this.sectionInSight());
      this.markLink();
    });
  }

  sectionInSight() {
    const topOf = (/** @type {HTMLElement} */ section) => section.getBoundingClientRect().top;
    // The one in use stays so while its heading is in the upper part of the window.
    const used = this.sections.find((own) => own.id === currentSection() && topOf(own) >= 0 && topOf(own) < innerHeight / 2);
    return (used ?? this.sections.findLast((section) => topOf(section) < READING_Y) ?? this.sections[0]).id;
  }

  markLink() {
    const current = Math.max(0, this.sections.findIndex(({ id }) => id === currentSection()));
    [...this.links.children].forEach((link, index) => (link.ariaCurrent = index === current ? "true" : null));
  }
}
