// Drives headless Chromium for the tests in C. Reads one JSON command a line, and answers each with one line:
// {"value": ...} or {"error": "..."}. The first argument is the browser's path.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import Ajv from "ajv";
import { chromium } from "playwright-core";

const SPEEDSCOPE = new URL("node_modules/speedscope/dist/release/", import.meta.url);

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: ["--disable-quic", "--enable-unsafe-swiftshader"],
});
const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
page.setDefaultTimeout(120000);

let timing;
let problems = [];
page.on("pageerror", (error) => problems.push(String(error)));
page.on("console", (message) => {
  if (message.type() === "error" || message.text().startsWith("Failed to load")) problems.push(message.text());
});
page.on("dialog", (dialog) => {
  problems.push(`dialog: ${dialog.message()}`);
  dialog.dismiss();
});
page.on("request", (request) => {
  if (!/^(file|data|blob):/.test(request.url())) problems.push(`request: ${request.url()}`);
});

// A point in an element: "SELECTOR@X,Y", where X is a share of its width and Y is in pixels.
async function pointOf(text) {
  const [, selector, x, y] = text.match(/^(.*)@(.*),(.*)$/);
  const element = page.locator(selector).first();
  await element.scrollIntoViewIfNeeded();
  const box = await element.boundingBox();
  return [box.x + Number(x) * box.width, box.y + Number(y)];
}

async function open(url) {
  await page.goto("about:blank");
  await page.goto(url);
}

function awaitDrawing() {
  return page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
}

// The text of speedscope's page, once it has drawn a profile or given up.
async function settleSpeedscope() {
  await page.waitForFunction(() => /Left Heavy|Something went wrong/.test(document.body?.innerText));
  await awaitDrawing();
  return page.innerText("body");
}

const commands = {
  open,
  settleSpeedscope,
  // Returns the CPU time that opening the file took, followed by the text of the page.
  async openInSpeedscope(path) {
    await open(new URL("index.html", SPEEDSCOPE).href);
    await commands.startTiming();
    await page.setInputFiles("input[type=file]", path);
    const text = await settleSpeedscope();
    return `${await commands.stopTiming()} s\n${text}`;
  },
  validateForSpeedscope(path) {
    const schema = readFileSync(new URL("file-format-schema.json", SPEEDSCOPE), "utf8");
    const validate = new Ajv().compile(JSON.parse(schema));
    return validate(JSON.parse(readFileSync(path, "utf8"))) ? "" : JSON.stringify(validate.errors.slice(0, 5));
  },
  click: (selector) => page.locator(selector).first().click(),
  clickAt: async (point) => page.mouse.click(...(await pointOf(point))),
  moveTo: async (point) => page.mouse.move(...(await pointOf(point)), { steps: 4 }),
  down: () => page.mouse.down(),
  up: () => page.mouse.up(),
  // speedscope applies a key press to the state that it last drew, so wait for the redraw before the next key.
  async press(key) {
    await page.keyboard.press(key);
    await awaitDrawing();
  },
  type: (text) => page.keyboard.type(text),
  text: async (selector) => (await page.locator(selector).allTextContents()).join("\n"),
  // Like `text`, but first waits until the page has drawn a matching element.
  async awaitText(selector) {
    await page.locator(selector).first().waitFor();
    return commands.text(selector);
  },
  evaluate: (expression) => page.evaluate(expression),
  prefer: (colorScheme) => page.emulateMedia({ colorScheme }),
  resize: (size) => page.setViewportSize({ width: Number(size.split("x")[0]), height: Number(size.split("x")[1]) }),
  screenshot: async (path) => void (await page.screenshot({ path })),
  // These two commands measure the CPU time of the page's main thread, which the machine's load does not affect.
  async startTiming() {
    timing = await page.context().newCDPSession(page);
    await timing.send("Performance.enable");
  },
  async stopTiming() {
    const { metrics } = await timing.send("Performance.getMetrics");
    await timing.detach();
    return metrics.find((metric) => metric.name === "ThreadTime").value;
  },
  takeProblems() {
    const taken = problems.join("\n");
    problems = [];
    return taken;
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, argument] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ value: String((await commands[name](argument)) ?? "") }));
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }));
  }
}
await browser.close();
