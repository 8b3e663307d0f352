// The list of classes: adding, renaming and merging.

import { get, post } from "./api.js";
import { ask, byId, field, make, toast } from "./dom.js";
import { settled } from "./sheets.js";
import { changed, colourOf, FIRST_CLASS, state, watch } from "./state.js";

/** Says "picked" when a class is chosen, and "renamed" when labels have changed, each with the name. */
export const classEvents = new EventTarget();

/** @param {"picked" | "renamed"} kind @param {string} name */
function tell(kind, name) {
  classEvents.dispatchEvent(new CustomEvent(kind, { detail: name }));
}

export function classNames() {
  return state.classes.map(([name]) => name);
}

/** Classes keep their number keys while the page is open. */
export async function loadClasses(reorder = false) {
  /** @type {Map<string, number>} */
  const counts = new Map(await get("classes"));
  const kept = reorder ? [] : classNames().filter((name) => name !== FIRST_CLASS);
  const names = new Set([...kept, ...counts.keys()]);
  state.classes = [...names].map((name) => [name, counts.get(name) ?? 0]);
  if (!names.has(state.name)) state.name = classNames()[0] ?? "";
  changed();
}

/** @param {number} index */
export function pickNumber(index) {
  if (state.classes[index]) tell("picked", state.classes[index][0]);
}

/** Ask for a class, and add it if it is new. @param {string} question @param {string} action */
export async function askClass(question, action) {
  const name = await ask(question, action, "", classNames());
  if (name && !classNames().includes(name)) {
    document.body.inert = true; // so that the label which the class is for stays selected
    await post("classes", { new: name })
      .then(() => loadClasses())
      .finally(() => {
        document.body.inert = false;
      });
  }
  return name;
}

export async function pickByName() {
  const name = await askClass("Class, new or known", "Use");
  if (name) tell("picked", name);
}

/** @param {string} old */
export async function renameClass(old) {
  const name = await ask(
    `Rename “${old}” in every image. Another class's name merges the two.`,
    "Rename",
    old,
    classNames(),
  );
  if (!name || name === old) return;
  const merging = classNames().includes(name);
  if (merging && (await ask(`Merge “${old}” into “${name}”? cube-annotate undo takes that back.`, "Merge")) === null)
    return;
  toast(`Renaming “${old}”…`);
  await settled();
  await post("classes", { old, new: name });
  toast(`“${old}” is now “${name}”.`);
  if (state.name === old) state.name = name;
  await loadClasses(true);
  tell("renamed", name);
}

/** @param {[string, number]} entry @param {number} index */
function classElement([name, labels], index) {
  const swatch = make("i");
  swatch.style.background = colourOf(name);
  const rename = make("button", { type: "button", title: "Rename or merge", ariaLabel: `Rename ${name}` }, "✎");
  rename.onclick = (event) => {
    event.stopPropagation();
    return renameClass(name);
  };
  return make(
    "div",
    { className: name === state.name ? "class current" : "class", title: name, onclick: () => tell("picked", name) },
    make("kbd", {}, index < 10 ? String((index + 1) % 10) : ""),
    swatch,
    make("span", { className: "cut" }, name),
    make("small", {}, labels.toLocaleString("en")),
    rename,
  );
}

let drawn = "";
watch(() => {
  const wanted = JSON.stringify([state.classes, state.name]);
  if (wanted === drawn) return;
  drawn = wanted;
  const none = make("p", { className: "faint" }, "None yet. Press L to name one.");
  byId("classes").replaceChildren(...(state.classes.length ? state.classes.map(classElement) : [none]));
  const filter = field("with");
  const chosen = classNames().includes(filter.value) ? filter.value : "";
  filter.replaceChildren(new Option("Any class", ""), ...classNames().map((name) => new Option(name, name)));
  filter.value = chosen;
});

byId("add-class").onclick = async () => {
  state.name = (await askClass("New class", "Add")) || state.name;
  changed();
};
