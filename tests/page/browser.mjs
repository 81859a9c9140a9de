// For each line {"scenario": NAME, "files": [PAGE...]} of its input, runs that scenario in each page, and
// prints what it saw as a line of JSON.
//   node browser.mjs TOOLS chromium|firefox
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { Reader } from "./reader.mjs";
import * as scenarios from "./scenarios.mjs";

const PATIENCE_MS = 300_000;

const [tools, kind] = process.argv.slice(2);
const puppeteer = createRequire(resolve(tools, "web/index.js"))("puppeteer-core");

const onPath = (...names) => names.flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name))).find(existsSync);
const quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
const options = {
  chromium: () => ({ executablePath: process.env.CHROMIUM ?? onPath("chromium"), args: process.getuid?.() === 0 ? [...quiet, "--no-sandbox"] : quiet }),
  firefox: () => ({ browser: "firefox", executablePath: process.env.FIREFOX ?? onPath("firefox-esr", "firefox") }),
};

const browser = await puppeteer.launch({ ...options[kind](), timeout: PATIENCE_MS, protocolTimeout: PATIENCE_MS });

async function visit({ scenario, files }) {
  const [page, results] = [await browser.newPage(), []];
  page.setDefaultTimeout(PATIENCE_MS / 5);
  const problems = [];
  page.on("console", (message) => problems.push(`console: ${message.text()}`));
  page.on("pageerror", (error) => problems.push(`error: ${error.stack}`));
  page.on("dialog", (dialog) => problems.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => !/^(file|data|about):/.test(request.url()) && problems.push(`request: ${request.url()}`));
  for (const file of files) {
    const reader = new Reader(page, pathToFileURL(file).href);
    await page.setViewport({ width: 1300, height: 900 });
    await reader.open("");
    const text = await page.evaluate(() => document.body.innerText.replace(/\n+/g, "\n"));
    const seen = await scenarios[scenario](reader).catch((error) => void problems.push(error.stack));
    results.push({ ...seen, text, title: await page.title(), problems: problems.splice(0) });
  }
  await page.close();
  return results;
}

try {
  for await (const line of createInterface({ input: process.stdin })) console.log(JSON.stringify(await visit(JSON.parse(line))));
} finally {
  await browser.close();
}
