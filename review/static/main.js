// Starts the page, and keeps its counts up to date.

import "./panels.js";
import { get, Refusal } from "./api.js";
import { classEvents, loadClasses } from "./classes.js";
import { showView } from "./commands.js";
import { byId, messageOf, toast } from "./dom.js";
import { giveClass } from "./edits.js";
import { pickInGrid } from "./grid.js";
import { loadQueue, open, queue } from "./queue.js";
import { saves } from "./sheets.js";
import { changed, state } from "./state.js";

const COUNT_AFTER_MS = 400;
const POLL_MS = 1000;
const FIRST_ROWS = 100; // the rest of a long list comes after the first image

/** Returns whether every label file has been read. */
async function loadProgress() {
  const { title, images, read, reviewed } = await get("progress");
  document.title = `${title} · woodencube review`;
  byId("title").textContent = title;
  Object.assign(byId("bar"), { max: images, value: reviewed });
  const reading = read < images ? ` · reading labels, ${Math.floor((100 * read) / images)} %` : "";
  byId("progress").textContent =
    `${reviewed.toLocaleString("en")} of ${images.toLocaleString("en")} reviewed${reading}`;
  return read === images;
}

let [countTimer, touched] = [0, false];
saves.addEventListener("saved", () => {
  clearTimeout(countTimer);
  countTimer = setTimeout(() => Promise.all([loadProgress(), loadClasses()]), COUNT_AFTER_MS);
});
classEvents.addEventListener("picked", (event) => {
  const name = /** @type {CustomEvent<string>} */ (event).detail;
  if (state.view === "grid") pickInGrid(name);
  else if (state.view === "image") giveClass(name);
});
classEvents.addEventListener("renamed", () => loadQueue().then(() => showView(state.view)));
addEventListener("unhandledrejection", (event) => {
  toast(messageOf(event.reason));
  if (event.reason instanceof Refusal) event.preventDefault();
});
for (const kind of ["pointerdown", "keydown"])
  addEventListener(kind, () => {
    touched = true;
  });
// Another tab may have changed the open image.
addEventListener("focus", async () => {
  const { sheet } = state;
  const before = sheet?.revision;
  await sheet?.load();
  if (sheet === state.sheet && sheet?.revision !== before) state.selected = -1;
  changed();
});

const asked = new URLSearchParams(location.hash.slice(1)).get("image");
await loadQueue(asked ? 0 : FIRST_ROWS);
const first = queue.rows.find(([stem]) => stem === asked) ?? queue.rows[0];
if (first[1] === "unlabelled") state.tool = "sam";
await open(first[0]);
await Promise.all([queue.rows.length === FIRST_ROWS && loadQueue(), loadClasses(true)]);
while (!(await loadProgress())) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
if (!queue.whole) {
  await Promise.all([loadQueue(), loadClasses(!touched)]);
  if (!touched && queue.rows[0][1] === "unlabelled") state.tool = "sam";
  if (!touched && !asked) await open(queue.rows[0][0]);
  else toast("All labels are read, and the list is in order now.");
}
