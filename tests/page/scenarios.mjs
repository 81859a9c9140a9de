// What a reader does in a page. A scenario checks the page's behaviour itself, and returns what the
// test compares with the trace.
import assert from "node:assert/strict";

const [WORK, DETAILS, READOUT] = ["#timeline .work canvas", ".inspector", ".readout"];

export async function look() {}

/** For `traces::game`. */
export async function tables(reader) {
  const seen = { kernels: await reader.table("#kernels"), zones: await reader.table("#zones") };
  const names = () => reader.texts("#kernels td.title");
  await reader.click("#kernels th button", "name");
  assert.deepEqual(await names(), ["blur", "scene", "sky", "terrain", "tonemap", "upload"]);
  await reader.click("#kernels th button", "mean");
  assert.deepEqual((await names()).slice(0, 4), ["scene", "blur", "upload", "tonemap"]);
  await reader.click("#kernels th button", "mean");
  assert.deepEqual((await names()).slice(0, 4), ["tonemap", "upload", "blur", "scene"]);
  await reader.type("#kernels input", "LU");
  assert.deepEqual(await names(), ["blur"]);
  await reader.click("#kernels tr.row");
  await reader.sees("#kernels .details", "201 µs to 210 µs");

  assert((await reader.tips("#flame canvas", [0.1])).includes("posttime3.00 ms in 10 callsof all42.9%"));
  const background = () => reader.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const first = await background();
  await reader.click("nav button");
  assert.notEqual(await background(), first);
  return seen;
}

/** For `traces::game`, whose frames have work from 100 µs to 800 µs. */
export async function pointer(reader) {
  await reader.open("#timeline?view=3000000,2000000");
  await reader.click(WORK, "", 0.3);
  await reader.sees(DETAILS, "blur", "dispatch203 µs", "grid8x8x1", "inframe / post", "launched byvkQueueSubmit on thread 77, 500 µs before");
  await reader.click(`${DETAILS} button`, "Copy");
  await reader.page.waitForFunction(() => document.querySelector(".inspector .bar").textContent.includes("Copied"));
  await reader.click("#kernels input");
  await reader.press("Control+v");
  await reader.page.waitForFunction(() => /blur.*dispatch: 203 µs/.test(document.querySelector("#kernels input").value));
  await reader.click(`${DETAILS} a`, "vkQueueSubmit");
  await reader.sees(DETAILS, "submit-call20.0 µs", "launchesupload and 3 more");

  await reader.click(WORK, "", 0.47);
  await reader.sees(DETAILS, "GPU idle for 300 µs", "comes aftertonemap", "ends withupload", "vkWaitForFencesthread 77100 µs");
  await reader.drag(WORK, 0.25, 0.75);
  await reader.sees(DETAILS, /Measured: (99\d µs|1\.00 ms)/, /GPU busy\d+ µs, (69|70)\.\d%/, "blur1 call203 µs");
  await reader.sees(READOUT, "2.00 ms, from 3.00 ms");

  await reader.keyboard.down("Shift");
  await reader.drag(WORK, 0.75, 0.25);
  await reader.keyboard.up("Shift");
  await reader.sees(READOUT, "2.00 ms, from 4.00 ms");
  await reader.keyboard.down("Control");
  await reader.mouse.wheel({ deltaY: -200 });
  await reader.keyboard.up("Control");
  await reader.page.waitForFunction(() => !document.querySelector(".readout").textContent.startsWith("2.00 ms"));
  await reader.click("#timeline button", "All");
  await reader.sees(READOUT, "11.0 ms, from ");

  await reader.type("#timeline input", "blur");
  await reader.sees(".matches", "10 matches");
  await reader.press("Enter", "Enter");
  await reader.sees(".matches", "2 of 10");
  await reader.sees(DETAILS, "dispatch202 µs");
  await reader.press("Shift+Enter", "Shift+Enter");
  await reader.sees(".matches", "10 of 10");

  const height = async () => (await reader.bring("#timeline .zones canvas")).height;
  assert.equal(await height(), 40);
  await reader.click("#timeline .zones .collapser");
  assert.equal(await height(), 20);
  await reader.click("#timeline .host .pin");
  await reader.click("#timeline .group button");
  assert.deepEqual(await reader.texts("#timeline .track:not(.scale) .label > :first-child"), ["frames", "GPU busy", "thread 77"]);
}

/** For `traces::game`, at 800 px and without the pointer. */
export async function keys(reader) {
  await reader.page.setViewport({ width: 800, height: 700 });
  await reader.open("");
  await reader.tabTo(".finding a");
  await reader.press("Enter");
  await reader.sees("#kernels .details", "scene");
  await reader.tabTo("#kernels .details a");
  await reader.press("Enter");
  await reader.sees(DETAILS, "scene", "pass300 µs");
  await reader.press("ArrowRight");
  await reader.sees(DETAILS, "blur", "dispatch201 µs");
  await reader.press("ArrowDown");
  await reader.sees(DETAILS, "vkWaitForFences");
  await reader.press("p");
  await reader.sees(".pinned", "thread 77");
  await reader.press("g");
  await reader.sees(DETAILS, "GPU idle for 300 µs");
  await reader.press("Shift+ArrowRight");
  await reader.sees(DETAILS, "Measured: 1.00 ms");
  await reader.press("Escape", "0", "w");
  await reader.sees(READOUT, "7.70 ms, from 1.65 ms");
  await reader.press("d");
  await reader.sees(READOUT, "7.70 ms, from 2.61 ms");

  await reader.tabTo("#flame canvas");
  await reader.press("ArrowDown", "ArrowDown", "ArrowRight");
  const visited = await reader.text("#tip:not([hidden]) b");
  assert(["post", "scene"].includes(visited), visited);
  await reader.press("Enter");
  await reader.hash("flame.box=");
  assert((await reader.tips("#flame canvas", [0.98])).some((tip) => tip.startsWith(visited)));
  await reader.tabTo("#counters canvas");
  await reader.press("Home");
  await reader.sees("#tip:not([hidden])", "64 MiB");

  await reader.open("#steps");
  await reader.tabTo("#steps canvas");
  await reader.press("Home", "ArrowRight", "ArrowRight", "Enter");
  await reader.sees(".one-step", "Frame 3: 1.00 ms", "blur1 call203 µs");
  await fitsTheWindow(reader);
}

async function fitsTheWindow({ page }) {
  const overflowing = await page.$$eval("html, main .card", (all) => all.filter((own) => own.scrollWidth > own.clientWidth).map((own) => own.textContent.slice(0, 60)));
  assert.deepEqual(overflowing, []);
}

/** For `traces::game`. */
export async function address(reader) {
  await reader.open("#timeline");
  assert(await reader.isInSight("#timeline h2"));
  await reader.click("nav a", "Kernels");
  await reader.click("#kernels th button", "name");
  await reader.type("#kernels input", "u");
  await reader.click("#kernels tr.row", "blur");
  await reader.click("#kernels a", "Show its longest call");
  await reader.sees(DETAILS, "dispatch210 µs");
  await reader.press("w", "p");
  await reader.type("#timeline input", "blur");
  const view = () => Promise.all([READOUT, DETAILS, ".matches", ".pinned", "#kernels tbody"].map((part) => reader.text(part)));
  const [before, hash] = [await view(), await reader.hash("#timeline", "pin=", "&find=blur")];

  await reader.back();
  assert(await reader.isInSight("#kernels tr.open"));
  assert(!(await reader.text(DETAILS)).includes("210 µs"));
  assert.deepEqual(await reader.texts("#kernels td.title"), ["blur", "upload"]);

  await reader.open(hash);
  assert.deepEqual(await view(), before);
  assert(await reader.isInSight("#timeline h2"));
  await reader.page.reload();
  await reader.loaded();
  assert.deepEqual(await view(), before);
  assert(await reader.isInSight("#timeline h2"));

  await reader.open("#no%20such]?view=x,-1&select=box,99,0,0&step=1e99&pin=,&flame.box=-1&kernels.sort=__proto__&kernels.row=%");
  assert.equal((await reader.texts("#kernels td.title")).length, 6);
  await reader.sees(READOUT, "3.00 ms, from ");
}

/** Follows each link of each finding, and gives what it led to. */
export async function evidence(reader) {
  const seen = {};
  for (const code of await reader.page.$$eval(".finding", (all) => all.map((card) => card.dataset.code))) {
    seen[code] = [];
    for (const text of await reader.texts(`[data-code=${code}] a`)) {
      await reader.click(`[data-code=${code}] a`, text);
      const section = (await reader.hash()).split("?")[0];
      const row = `${section} :is(tr.open, tr.marked)`;
      const target = section === "#timeline" ? DETAILS : (await reader.page.$(row)) ? row : section;
      assert(await reader.isInSight(target), `${code} leads to ${target}, which is out of sight`);
      seen[code].push(await reader.text(target));
      await reader.back();
      assert(await reader.isInSight(`[data-code=${code}] a`, text));
    }
  }
  await reader.page.setViewport({ width: 800, height: 700 });
  await reader.painted();
  await fitsTheWindow(reader);
  return seen;
}

/** For a real training run that is too large to show whole. */
export async function training(reader) {
  await reader.click("[data-code=host-gap] a");
  for (const track of [".gpu canvas", ".work canvas", ".host canvas"]) assert(await reader.isInSight(`#timeline ${track}`), track);
  return { gap: await reader.text(DETAILS), ...(await longestCalls(reader)), ...(await evidence(reader)) };
}

/** For `code::training`. */
export async function ownCode(reader) {
  const seen = { callers: await reader.table("#callers"), owners: await reader.table("#memory") };
  assert.deepEqual(await reader.tips("#callers canvas", [0.2]).then((tips) => tips.map((tip) => tip.split("time")[0])), ["everything", "fit.py:90 in main", "fit.py:40 in backward", "gemm"]);
  await reader.click("#kernels tr.row", "gemm");
  await reader.sees("#kernels .related", "fit.py:20 in forward30 calls60.0 ms", "fit.py:40 in backward30 calls45.0 ms");
  await reader.click("#kernels .related a", "backward");
  await reader.sees("#callers .details", "gemm30 calls45.0 msadam30 calls15.0 ms", "5 calls in libraries", "backwardfit.py:40mainfit.py:90");
  assert(!(await reader.isInSight("#callers details .frame")));
  await reader.tabTo("#callers summary");
  await reader.press("Enter");
  assert(await reader.isInSight("#callers details .frame", "nn.py:1"));

  await reader.open("#timeline?view=50000000,10000000");
  await reader.click(WORK, "", 0.1);
  await reader.sees(DETAILS, "launched bycudaLaunchKernel", "The stack that launched it", "forwardfit.py:20mainfit.py:90");
  await reader.click(`${DETAILS} button`, "Copy");
  await reader.page.waitForFunction(() => document.querySelector(".inspector .bar").textContent.includes("Copied"));
  await reader.click("#memory input");
  await reader.press("Control+v");
  await reader.page.waitForFunction(() => /forward\sfit.py:20/.test(document.querySelector("#memory input").value));
  await reader.click("#timeline .samples canvas", "", 0.6);
  await reader.sees(DETAILS, "fit.py:12 in load", "blocked4.00 ms", "samples5", "loadfit.py:12");
  await reader.drag(WORK, 0.2, 0.6);
  await reader.sees(".sampled", "fit.py:20 in forwardrunning, thread 772 of 8", "fit.py:12 in loadblocked, thread 772 of 8", "thread 784 of 8");

  await reader.open("#memory");
  await reader.tabTo("#memory canvas");
  await reader.press("Home");
  await reader.sees("#tip:not([hidden])", /^100 MiB at .*weights \(fit.py:5\)$/);
  await reader.press("End");
  await reader.sees("#tip:not([hidden])", /^130 MiB at /, "30 MiB<img src=x> (fit.py:70)");
  await reader.open("");
  assert.deepEqual(await reader.texts("img"), []);
  return { ...seen, ...(await evidence(reader)) };
}

/** For `tests/lines/programs/scene.py`. */
export async function source(reader) {
  await reader.click("#kernels tr.row:has([title=fence])");
  await reader.sees("#kernels .details", "no linesmeasuring it would switch off early depth tests");
  await reader.click("#kernels tr.row:has([title=simulate])");
  await reader.click("#kernels .details a", "Show its lines");
  await reader.click(".top-lines a");
  await reader.open(await reader.hash("source.line=scene.wgsl"));
  assert(await reader.isInSight("tr.marked"));
  const marked = await reader.texts("tr.marked td");
  await reader.click("#source button", "Instructions");
  await reader.sees(".listing", "= Sin f32");
  await reader.page.select("#source select", "wall");
  await reader.click("#source button", "Instructions");
  await reader.sees(".listing", /1,500.*\/\/ shaded/);
  await reader.page.setViewport({ width: 800, height: 700 });
  await reader.painted();
  await fitsTheWindow(reader);
  return { marked };
}

/** For each row, what its details say of its longest call. The first few links are followed. */
export async function longestCalls(reader) {
  const section = (await reader.page.$("#run-0")) ? "#run-0" : "#kernels";
  const rows = await reader.page.$eval(section, (table) => {
    while (!table.querySelector("p > button").hidden) table.querySelector("p > button").click();
    const names = () => [...table.querySelectorAll("tr.row .name")];
    const search = (value) => Object.assign(table.querySelector("input"), { value }).oninput();
    // With a search, each click builds a few rows and not hundreds.
    const seen = names().map(({ title: name }) => {
      search(name);
      names().find(({ title }) => title === name).click();
      const last = table.querySelector(".details p");
      return { name, hash: last?.querySelector("a")?.hash, says: last?.textContent };
    });
    search("");
    return seen;
  });
  for (const row of rows.filter(({ hash }) => hash).slice(0, 4)) {
    await reader.page.evaluate((hash) => new Promise((done) => (addEventListener("hashchange", () => done(), { once: true }), (location.hash = hash))), row.hash);
    assert.equal(await reader.text(`${DETAILS} .bar h3`), row.name);
    row.selected = await reader.text(DETAILS);
  }
  return { rows };
}

/** The part of the height of a box that the work lane is filled to, with all of the run in view. */
export async function busyHeight(reader) {
  await reader.click("#timeline button", "All");
  await reader.bring(WORK);
  const filled = await reader.page.$eval(WORK, (canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.reduce((sum, value, at) => sum + (at % 4 === 3 ? value / 255 : 0), 0) / (canvas.width * 17 * devicePixelRatio);
  });
  return { filled };
}

export async function counters(reader) {
  await reader.page.setViewport({ width: 800, height: 700 });
  await reader.painted();
  const measures = await reader.page.$$eval(".measure", (all) =>
    all.map((line) => {
      const [name, meter] = [line.querySelector("code"), line.querySelector(".meter")];
      const percent = Math.round((100 * meter.firstChild.offsetWidth) / meter.offsetWidth);
      return { counter: line.parentElement.firstChild.textContent, name: name.textContent, isCut: name.scrollWidth > name.clientWidth, percent };
    }),
  );
  await fitsTheWindow(reader);
  return { measures };
}

export async function roofline(reader) {
  const tips = await reader.tips(".roofline canvas", [0.31, 0.34, 0.37]);
  await reader.mouse.move(0, 0);
  await reader.tabTo(".roofline canvas");
  await reader.press("Home");
  await reader.sees("#tip:not([hidden])", tips[0]);
  return { tips };
}

export async function clickAGap(reader) {
  await reader.click("#timeline button", "All");
  await reader.click(WORK, "", 0.5);
  return { gap: await reader.text(DETAILS) };
}

export async function stretches(reader) {
  await reader.click(".stretches button");
  await reader.type("#timeline input", "culprit");
  await reader.press("Enter");
  return { stretches: await reader.texts(".stretches button"), selected: await reader.text(DETAILS) };
}

export async function comparison(reader) {
  const names = () => reader.texts("#changes td.title");
  const seen = { sides: await reader.texts(".sides code"), slower: await reader.texts(".slower .name"), faster: await reader.texts(".faster .name") };
  await reader.click("#changes th button", "change");
  seen.byChange = await names();
  await reader.type("#changes input", "s");
  seen.searched = await names();
  await reader.open(await reader.hash("changes.find=s"));
  assert.deepEqual(await names(), seen.searched);
  await reader.page.setViewport({ width: 800, height: 700 });
  await reader.painted();
  await fitsTheWindow(reader);
  return seen;
}

/** Puts every name wherever the page can show one. */
export async function touchEverything(reader) {
  const seen = { names: await reader.texts("td.title"), tips: [] };
  if (await reader.page.$("#timeline")) {
    await longestCalls(reader);
    await reader.open("#timeline");
    for (let box = 0; box < seen.names.length / 2; box++) {
      await reader.keyboard.press("ArrowRight");
      seen.tips.push(await reader.text(DETAILS));
    }
    // Each zone has the name of the kernel inside it.
    await reader.press("ArrowUp");
    assert.match(await reader.page.$eval(`${DETAILS} .bar a`, (link) => link.hash), /^#zones/);
    seen.tips.push(...(await reader.tips(WORK, [0.05, 0.16])), ...(await reader.tips("#flame canvas", [0.05])));
  }
  return { ...seen, foreign: await reader.texts("img, iframe, main script, nav script"), scripts: (await reader.texts("script:not([type])")).length };
}

export async function operators(reader) {
  return { operators: await reader.table("#operators"), modules: await reader.table("#modules") };
}
