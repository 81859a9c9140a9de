// Uses a page as a person would: with the pointer, the keys and the address bar.
import assert from "node:assert/strict";

export class Reader {
  constructor(page, address) {
    Object.assign(this, { page, address, mouse: page.mouse, keyboard: page.keyboard });
  }

  /** Opens the page afresh, as a shared link does. */
  async open(hash) {
    if (this.page.url().startsWith(this.address)) await this.page.goto("about:blank");
    await this.page.goto(this.address + hash);
    await this.loaded();
  }

  async loaded() {
    await this.page.waitForFunction(() => document.querySelector("main") && !document.querySelector(".pending"));
    await this.painted();
  }

  /** A canvas learns in one frame that it is in sight, and is drawn by the next. */
  painted() {
    return this.page.evaluate(async () => {
      for (let frame = 0; frame < 3; frame++) await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    });
  }

  texts(selector) {
    return this.page.$$eval(selector, (all) => all.map((element) => element.textContent));
  }

  async text(selector) {
    return (await this.texts(selector)).join("\n");
  }

  /** Fails unless what a selector finds holds, or matches, each of `expected`. */
  async sees(selector, ...expected) {
    const text = await this.text(selector);
    for (const part of expected) assert(part.test?.(text) ?? text.includes(part), `no ${part} in ${selector}: ${text}`);
  }

  async find(selector, text = "") {
    const match = (selector, text) => [...document.querySelectorAll(selector)].find((element) => element.textContent.includes(text));
    const found = (await this.page.evaluateHandle(match, selector, text)).asElement();
    assert(found, `no ${selector} with "${text}"`);
    return found;
  }

  /** Its place in the window, after scrolling it clear of the bar at the top. */
  async bring(selector, text) {
    const element = await this.find(selector, text);
    await element.evaluate((own) => own.scrollIntoView({ block: "nearest" }));
    await this.painted();
    return element.evaluate((own) => own.getBoundingClientRect().toJSON());
  }

  async click(selector, text, across = 0.5) {
    const { x, y, width, height } = await this.bring(selector, text);
    await this.mouse.click(x + width * across, y + Math.min(height / 2, 10));
    await this.painted();
  }

  async drag(selector, from, to) {
    const { x, y, width } = await this.bring(selector);
    await this.mouse.move(Math.round(x + width * from), y + 10);
    await this.mouse.down();
    await this.mouse.move(Math.round(x + width * to), y + 10, { steps: 3 });
    await this.mouse.up();
    await this.painted();
  }

  /** Each key may have a modifier, as in `Shift+Enter`. */
  async press(...keys) {
    for (const chord of keys) {
      const [key, modifier] = chord.split("+").reverse();
      if (modifier) await this.keyboard.down(modifier);
      await this.keyboard.press(key);
      if (modifier) await this.keyboard.up(modifier);
    }
    await this.painted();
  }

  async type(selector, text) {
    await this.click(selector, "", 0.3);
    await this.press("Control+a");
    await this.keyboard.type(text);
    await this.painted();
  }

  /** Presses Tab until the focus is on what a selector finds. */
  async tabTo(selector) {
    for (let presses = 0; !(await this.page.evaluate((selector) => document.activeElement.matches(selector), selector)); presses++) {
      assert(presses < 200, `Tab does not reach ${selector}`);
      await this.keyboard.press("Tab");
    }
    await this.painted();
  }

  /** Whether a reader sees the top of it, with nothing over it. */
  async isInSight(selector, text) {
    return (await this.find(selector, text)).evaluate((element) => {
      const { x, y, width } = element.getBoundingClientRect();
      return element.contains(document.elementFromPoint(x + width / 2, y + 6));
    });
  }

  /** The address, once it holds each of `parts`. */
  async hash(...parts) {
    await this.page.waitForFunction((parts) => parts.every((part) => decodeURIComponent(location.hash).includes(part)), {}, parts);
    return this.page.evaluate(() => location.hash);
  }

  async back() {
    await this.page.evaluate(() => new Promise((done) => (addEventListener("popstate", () => done(), { once: true }), history.back())));
    await this.painted();
  }

  /** Each row of a table, as its cells by heading. */
  async table(section) {
    const headings = await this.texts(`${section} th`);
    const rows = await this.page.$$eval(`${section} tbody tr`, (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
    return rows.map((cells) => Object.fromEntries(cells.map((cell, index) => [headings[index], cell])));
  }

  /** The different tips that a pointer finds along lines down a canvas, each at a part of its width. */
  async tips(selector, parts) {
    const [box, found] = [await this.bring(selector), new Set()];
    for (const part of parts) {
      for (let y = 15; y < Math.min(box.height, 200); y += 20) {
        await this.mouse.move(box.x + box.width * part, box.y + y);
        (await this.texts("#tip:not([hidden])")).forEach((tip) => found.add(tip));
      }
    }
    return [...found];
  }
}
