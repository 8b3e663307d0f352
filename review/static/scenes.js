// Each part of a scene across its views.

/** @import { Tile } from "./types.js" */
import { get } from "./api.js";
import { askClass, renameClass } from "./classes.js";
import { ask, button, byId, count, make } from "./dom.js";
import { open } from "./queue.js";
import { settled } from "./sheets.js";
import { judge, tileElement } from "./tiles.js";

const chooser = make("select", { ariaLabel: "Scene", onchange: () => loadScene() });
const hint = "Click a view to correct the part there; the other views follow.";
byId("scene-tools").append(chooser, make("span", { className: "faint" }, hint));

/** @param {Tile[]} tiles */
function partElement(tiles) {
  const { name } = tiles[0].label;
  const rename = async () => {
    const chosen = await askClass("This part's class, in all its views", "Set");
    if (chosen) await judge(tiles, { name: chosen }).finally(loadScene);
  };
  const accept = button("Accept", "", () => judge(tiles, { accepted: true }).finally(loadScene));
  accept.disabled = tiles.every(({ label }) => label.accepted);
  const remove = async () => {
    const question = `Delete this part's ${count(tiles.length, "label")}? cube-annotate undo takes that back.`;
    if ((await ask(question, "Delete")) !== null) await judge(tiles, { deleted: true }).finally(loadScene);
  };
  const actions = [make("div", {}, button("Class", "", rename), " ", accept, " ", button("Delete", "", remove))];
  if (/^unnamed-\d+$/.test(name))
    actions.push(
      make(
        "div",
        {},
        button("Name the group", "", () => renameClass(name), "main"),
      ),
    );
  const views = tiles.map((tile) => Object.assign(tileElement(tile), { onclick: () => open(tile.stem, tile.index) }));
  return make(
    "div",
    { className: "part" },
    make("div", {}, make("strong", {}, name), ...actions),
    make("div", { className: "tiles" }, ...views),
  );
}

export async function loadScene() {
  await settled();
  if (!chooser.length) for (const name of await get("scenes")) chooser.add(new Option(name, name));
  const name = chooser.value;
  /** @type {{parts: Tile[][], findings: string[]}} */
  const { parts, findings } = await get("scene", { name });
  if (name !== chooser.value) return;
  const notes = name ? findings : ["No scene is solved. cube-annotate run solves those that were recorded with poses."];
  byId("scene").replaceChildren(...notes.map((note) => make("p", {}, note)), ...parts.map(partElement));
}

/** @param {number} step */
export async function nextScene(step) {
  if (!chooser.length) return;
  chooser.selectedIndex = (chooser.selectedIndex + step + chooser.length) % chooser.length;
  byId("scene").scrollTop = 0;
  await loadScene();
}
