// Upright crops of labels, and verdicts on many at once.

/** @import { Place, Tile } from "./types.js" */
import { address, post } from "./api.js";
import { count, make, toast } from "./dom.js";
import { saves } from "./sheets.js";
import { DOUBTED } from "./state.js";

/** @param {Tile} tile */
export function tileElement({ stem, label, turns }) {
  const corners = label.quad.flat().map((value) => ["xy", value.toFixed(2)]);
  const turned = turns === null ? [] : [["turns", String(turns)]];
  const src = address("tile", [["stem", stem], ...turned, ...corners]);
  const doubted = label.doubt >= DOUBTED && !label.accepted;
  const mark = label.accepted ? "✓" : doubted ? label.doubt.toFixed(2) : "";
  return make(
    "div",
    { className: doubted ? "tile doubted" : "tile", title: [stem, ...label.reasons].join("\n") },
    make("img", { loading: "lazy", alt: stem, draggable: false, src }),
    ...(mark ? [make("span", { className: label.accepted ? "reviewed" : "" }, mark)] : []),
  );
}

/** @typedef {{name: string} | {accepted: boolean} | {deleted: true}} Verdict */

/** @param {Verdict} verdict */
function outcomeOf(verdict) {
  if ("name" in verdict) return `now “${verdict.name}”`;
  if ("deleted" in verdict) return "deleted";
  return verdict.accepted ? "accepted" : "no longer accepted";
}

/** @param {Place[]} places @param {Verdict} verdict @returns {Promise<Place[]>} */
export async function judge(places, verdict) {
  const bare = places.map(({ stem, index, revision }) => ({ stem, index, revision }));
  const done = await post("verdict", { places: bare, ...verdict }).catch((error) => {
    throw new Error(`Not saved. ${error.message}`);
  });
  const what = outcomeOf(verdict);
  const stale = places.length - done.length;
  toast(
    `${count(done.length, "label")} ${what}.${stale ? ` Left alone, as they were changed elsewhere: ${stale}.` : ""}`,
  );
  saves.dispatchEvent(new Event("saved"));
  return done;
}
