// The view lives in the address, as #section?setting=value, so that reload, Back and a shared link work.
import { el } from "./dom.js";

/** @typedef {Record<string, string>} Settings An empty value removes a setting. */
/** @typedef {{text: string, section: string, settings: Settings}} Link */

/** Browsers refuse a page that rewrites its address more than some 20 times a second. */
const WRITE_EVERY_MS = 100;

const address = { section: "", settings: new URLSearchParams() };
/** @type {(() => void)[]} */
const addressListeners = [];
/** @type {number | undefined} */
let addressTimer;

function readAddress() {
  const [section, ...query] = location.hash.slice(1).split("?");
  Object.assign(address, { section, settings: new URLSearchParams(query.join("?")) });
}

/** @param {string} section @param {URLSearchParams} settings @param {Settings} changes */
function hashOf(section, settings, changes = {}) {
  for (const [key, value] of Object.entries(changes)) {
    if (value) settings.set(key, value);
    else settings.delete(key);
  }
  return `#${section}${settings.size ? "?" : ""}${String(settings).replaceAll("%2C", ",")}`;
}

/** In a frame, a bare hash would be read against the address of the page round it. @param {string} hash */
function wholeAddress(hash) {
  return location.href.split("#")[0] + hash;
}

function writeAddress() {
  addressTimer = void clearTimeout(addressTimer);
  history.replaceState({ scrollY }, "", wholeAddress(hashOf(address.section, address.settings)));
}

/** Goes to the section, or back to where the reader was in it. */
export function showSection() {
  const section = document.querySelector(`section#${CSS.escape(address.section || "findings")}`);
  const focused = section?.querySelector(".takes-focus") ?? section;
  if (focused instanceof HTMLElement && address.section) focused.focus({ preventScroll: true });
  if (history.state) return scrollTo(0, history.state.scrollY);
  section?.scrollIntoView();
  section?.querySelector("tr.details")?.scrollIntoView({ block: "nearest" });
  section?.querySelector("tr.marked")?.scrollIntoView({ block: "nearest" });
}

function addressChanged() {
  addressTimer = void clearTimeout(addressTimer);
  readAddress();
  addressListeners.forEach((listener) => listener());
  showSection();
}

export function currentSection() {
  return address.section;
}

/** @param {string} key */
export function setting(key) {
  return address.settings.get(key) ?? "";
}

/** Calls `listener` now, and whenever a link or the browser changes the address. @param {() => void} listener */
export function followAddress(listener) {
  addressListeners.push(listener);
  listener();
}

/** Notes a change that is already on screen, without a step in the history.
 * @param {string} section @param {Settings} changes */
export function remember(section, changes = {}) {
  hashOf((address.section = section), address.settings, changes);
  addressTimer ??= setTimeout(writeAddress, WRITE_EVERY_MS);
}

/** Takes a step that Back undoes. @param {string} section @param {Settings} changes */
export function go(section, changes = {}) {
  writeAddress();
  history.pushState(null, "", wholeAddress(hashOf(section, address.settings, changes)));
  addressChanged();
}

/** @param {Link} link */
export function linkTo({ text, section, settings }) {
  const anchor = Object.assign(el("a", "", text), { href: hashOf(section, new URLSearchParams(), settings) });
  anchor.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(section, settings);
  };
  return anchor;
}

history.scrollRestoration = "manual";
addEventListener("popstate", addressChanged);
readAddress();
