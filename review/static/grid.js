// One class's labels side by side. Mark the odd ones, and accept the rest.

/** @import { Place, Tile } from "./types.js" */
/** @import { Verdict } from "./tiles.js" */
import { get } from "./api.js";
import { button, byId, count, make, toast } from "./dom.js";
import { open } from "./queue.js";
import { settled } from "./sheets.js";
import { changed, state } from "./state.js";
import { judge, tileElement } from "./tiles.js";

/** @type {{tile: Tile, element: HTMLElement, seen: boolean}[]} */
let cells = [];
/** Marks outlast a page, so that a label that was held back is not accepted with the next. @type {Set<string>} */
const marks = new Set();
/** What would take the last verdict back. @type {[Place[], Verdict] | null} */
let undoing = null;
let [waiting, ticket] = [true, 0];

/** @param {Tile} tile */
const keyOf = ({ stem, label }) => `${label.quad} ${stem}`;
const marked = () => cells.map(({ tile }) => tile).filter((tile) => marks.has(keyOf(tile)));
/** Only what has been on the screen can be accepted. */
const acceptable = () =>
  cells
    .filter(
      ({ tile, element, seen }) =>
        waiting && seen && element.querySelector("img")?.naturalWidth && !marks.has(keyOf(tile)),
    )
    .map(({ tile }) => tile);

const heading = make("strong");
const accept = button("", "", acceptSeen, "main");
const which = make("select", { ariaLabel: "Labels" }, new Option("To review", "yes"), new Option("Accepted", ""));
which.onchange = () => {
  waiting = Boolean(which.value);
  return loadGrid();
};
const hint = "Click to hold one back; a class then renames those. Double-click to edit.";
byId("grid-tools").append(which, heading, make("span", { className: "faint" }, hint), accept);

function showCount() {
  accept.replaceChildren(`Accept ${acceptable().length} seen `, make("kbd", {}, "Space"));
  accept.disabled = !acceptable().length;
}

const sight = new IntersectionObserver(
  (entries) => {
    const inSight = new Set(entries.filter((entry) => entry.intersectionRatio >= 0.7).map((entry) => entry.target));
    for (const cell of cells) cell.seen ||= inSight.has(cell.element);
    showCount();
  },
  { threshold: 0.7 },
);
byId("grid").addEventListener("load", showCount, true);

export async function loadGrid() {
  const mine = ++ticket;
  cells = [];
  await settled();
  /** @type {{tiles: Tile[], total: number}} */
  const { tiles, total } = await get("tiles", { name: state.name, waiting: String(waiting) });
  if (mine !== ticket) return;
  sight.disconnect();
  cells = tiles.map((tile) => {
    const element = tileElement(tile);
    element.classList.toggle("marked", marks.has(keyOf(tile)));
    element.onclick = () => {
      marks[element.classList.toggle("marked") ? "add" : "delete"](keyOf(tile));
      showCount();
    };
    element.ondblclick = () => open(tile.stem, tile.index);
    sight.observe(element);
    return { tile, element, seen: false };
  });
  heading.textContent = `${state.name}: ${tiles.length < total ? `${tiles.length} of ` : ""}${count(total, "label")}`;
  const none = make("p", { className: "faint" }, "None in this class. D goes to the next class.");
  byId("grid").replaceChildren(...(cells.length ? cells.map(({ element }) => element) : [none]));
  byId("grid").scrollTop = 0;
  showCount();
}

export async function acceptSeen() {
  const tiles = acceptable();
  if (!tiles.length) return;
  cells = [];
  try {
    undoing = [await judge(tiles, { accepted: true }), { accepted: false }];
  } finally {
    await loadGrid();
  }
}

export async function undoVerdict() {
  if (!undoing) return toast("Nothing to undo.");
  const [places, verdict] = undoing;
  undoing = null;
  await judge(places, verdict);
  await loadGrid();
}

/** Give the marked labels this class, or with none marked, show it. @param {string} name */
export async function pickInGrid(name) {
  const tiles = marked();
  if (tiles.length) undoing = [await judge(tiles, { name }), { name: tiles[0].label.name }];
  else state.name = name;
  for (const tile of tiles) marks.delete(keyOf(tile));
  changed();
  await loadGrid();
}

/** @param {number} step */
export async function nextClass(step) {
  const index = state.classes.findIndex(([name]) => name === state.name);
  state.name = state.classes.at((index + step) % state.classes.length)?.[0] ?? "";
  changed();
  await loadGrid();
}
