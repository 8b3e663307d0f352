// Drawing, on three canvases: the photo, the labels at rest, and whatever is in hand.
// A drag repaints only the last, so its cost does not depend on the number of labels.

/** @import { Box, Point, UnfittedPlace } from "./types.js" */
import { byId } from "./dom.js";
import { frameOf, pointAt, rectangle } from "./geometry.js";
import { colourOf, DOUBTED, selectedBox, state, watch } from "./state.js";

const [RED, BLUE, DARK] = ["#ff5347", "#5aa9ff", "#000b"];
const LEAST_NAMED_PX = 44;
const LEAST_PLACE_PX = 12;
const KNOB_PX = 26;

export const stage = byId("stage");
/** A point of the image is on the stage at point * scale + (x, y). */
const view = { scale: 1, x: 0, y: 0, fitted: true };
const painters = { photo: paintPhoto, boxes: paintBoxes, top: paintTop };
/** @typedef {keyof typeof painters} Layer */
/** @type {Set<Layer>} */
const dirty = new Set();

/** @param {Point} point @returns {Point} */
export function toStage([x, y]) {
  return [x * view.scale + view.x, y * view.scale + view.y];
}

/** @param {Point} point @returns {Point} */
export function toImage([x, y]) {
  return [(x - view.x) / view.scale, (y - view.y) / view.scale];
}

/** @param {Layer[]} layers */
export function repaint(...layers) {
  if (!dirty.size) requestAnimationFrame(paint);
  for (const layer of layers) dirty.add(layer);
}

/** @param {Point} centre @param {number} scale */
function lookAt([x, y], scale) {
  Object.assign(view, { scale, x: stage.clientWidth / 2 - x * scale, y: stage.clientHeight / 2 - y * scale });
  repaint("photo", "boxes", "top");
}

export function fit() {
  const [width, height] = state.sheet?.size ?? [1, 1];
  lookAt([width / 2, height / 2], 0.98 * Math.min(stage.clientWidth / width, stage.clientHeight / height));
  view.fitted = true;
}

/** @param {Point[]} quad */
export function closeUp(quad) {
  const { centre, width, height } = frameOf(quad);
  lookAt(centre, (0.45 * Math.min(stage.clientWidth, stage.clientHeight)) / Math.max(width, height, 10));
  view.fitted = false;
}

/** @param {number} dx @param {number} dy */
export function pan(dx, dy) {
  Object.assign(view, { x: view.x + dx, y: view.y + dy, fitted: false });
  repaint("photo", "boxes", "top");
}

/** @param {number} factor @param {Point} [about] */
export function zoom(factor, about = [stage.clientWidth / 2, stage.clientHeight / 2]) {
  const held = toImage(about);
  view.scale = Math.min(Math.max(view.scale * factor, 0.01), 80);
  const [x, y] = toStage(held);
  pan(about[0] - x, about[1] - y);
}

/** A label's handles on the stage. @param {Point[]} quad @returns {{at: Point, grip: Point | "turn" | "move"}[]} */
export function handlesOf(quad) {
  const { width, height } = frameOf(quad);
  const roomy = Math.min(width, height) * view.scale > 36;
  /** @type {Point[]} */
  const grips = [
    [-1, -1],
    [1, -1],
    [1, 1],
    [-1, 1],
    [0, -1],
    [1, 0],
    [0, 1],
    [-1, 0],
  ];
  /** @param {Point} offset */
  const at = (offset) => toStage(pointAt(quad, offset));
  return [
    { at: at([0, -height / 2 - KNOB_PX / view.scale]), grip: "turn" },
    { at: at([0, 0]), grip: "move" },
    ...grips.slice(0, roomy ? 8 : 4).map((grip) => ({ at: at([(grip[0] * width) / 2, (grip[1] * height) / 2]), grip })),
  ];
}

function paint() {
  for (const layer of dirty) {
    const canvas = /** @type {HTMLCanvasElement} */ (byId(layer));
    const [width, height] = [stage.clientWidth, stage.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    painters[layer](pen);
  }
  dirty.clear();
}

/** @param {CanvasRenderingContext2D} pen */
function paintPhoto(pen) {
  if (!state.sheet || !state.picture) return;
  pen.imageSmoothingEnabled = view.scale < 4;
  pen.drawImage(state.picture, view.x, view.y, state.sheet.size[0] * view.scale, state.sheet.size[1] * view.scale);
}

/** @param {CanvasRenderingContext2D} pen */
function paintBoxes(pen) {
  if (state.hideLabels) return;
  state.sheet?.labels.forEach((box, index) => {
    if (index !== state.selected) paintBox(pen, box, box.quad);
  });
  for (const place of state.sheet?.waitingPlaces ?? []) paintPlace(pen, place);
}

/** @param {CanvasRenderingContext2D} pen @param {UnfittedPlace} place */
function paintPlace(pen, { x_px, y_px, radius_px }) {
  const [x, y] = toStage([x_px, y_px]);
  const radius = Math.max(radius_px * view.scale, LEAST_PLACE_PX);
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.setLineDash([10, 6]);
  Object.assign(pen, { strokeStyle: RED, lineWidth: 3 });
  pen.stroke();
  caption(pen, "A part may be missing", [x, y + (y > stage.clientHeight / 2 ? -1 : 1) * (radius + 14)], RED);
}

/** @param {CanvasRenderingContext2D} pen */
function paintTop(pen) {
  if (!state.sheet || state.hideLabels) return;
  const box = selectedBox();
  const asks = state.pending.filter((each) => each.sheet === state.sheet).map((each) => each.ask);
  if (box && state.steps && state.showSteps) {
    pen.beginPath();
    for (const contour of state.steps.answer.mask) trace(pen, contour);
    pen.fillStyle = "#5aa9ff55";
    pen.fill("evenodd");
    outline(pen, state.steps.answer.hull, "#ffe14d", 1);
    asks.push(state.steps.ask);
  }
  for (const ask of asks) {
    if (ask.box) outline(pen, rectangle(ask.box), BLUE, 3, true);
    for (const point of ask.inside ?? []) dot(pen, toStage(point), BLUE);
    for (const point of ask.outside ?? []) dot(pen, toStage(point), RED);
  }
  if (!box) return state.draft ? outline(pen, state.draft, BLUE, 1.5, true) : undefined;
  const quad = state.draft ?? box.quad;
  paintBox(pen, box, quad);
  if (state.fresh) return outline(pen, quad, "#fff", 1.5);
  outline(pen, [pointAt(quad, [0, -frameOf(quad).height / 2]), toImage(handlesOf(quad)[0].at)], "#fff", 1);
  for (const { at, grip } of handlesOf(quad)) dot(pen, at, typeof grip === "string" ? BLUE : "#fff");
}

/** @param {CanvasRenderingContext2D} pen @param {Box} box @param {Point[]} quad */
function paintBox(pen, box, quad) {
  const { centre, width, height } = frameOf(quad);
  const [x, y] = toStage(centre);
  const reach = (width + height) * view.scale;
  if (x < -reach || y < -reach || x > pen.canvas.width + reach || y > pen.canvas.height + reach) return;
  const colour = box.doubt >= DOUBTED && !box.accepted ? RED : colourOf(box.name);
  const named = Math.min(width, height) * view.scale >= LEAST_NAMED_PX;
  outline(pen, quad, colour, named ? 2 : 1, box.difficulty > 0);
  if (!named) return;
  const text = box.name.length > 24 ? `${box.name.slice(0, 23)}…` : box.name;
  // Low in the box, since the middle is what tells the classes apart.
  caption(pen, text, [x, y + 0.36 * Math.min(width, height) * view.scale], colour);
}

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {Point} at @param {string} colour */
function caption(pen, text, [x, y], colour) {
  const half = pen.measureText(text).width / 2 + 4;
  pen.fillStyle = DARK;
  pen.fillRect(x - half, y - 9, 2 * half, 17);
  pen.fillStyle = colour;
  pen.fillText(text, x, y);
}

/** @param {CanvasRenderingContext2D} pen @param {Point[]} points */
function trace(pen, points) {
  points.forEach((point, index) => {
    pen[index ? "lineTo" : "moveTo"](...toStage(point));
  });
  pen.closePath();
}

/** @param {CanvasRenderingContext2D} pen @param {Point[]} points @param {string} colour @param {number} width */
function outline(pen, points, colour, width, dashed = false) {
  pen.beginPath();
  trace(pen, points);
  pen.setLineDash(dashed ? [6, 4] : []);
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.stroke();
}

/** @param {CanvasRenderingContext2D} pen @param {Point} at @param {string} colour */
function dot(pen, [x, y], colour) {
  pen.beginPath();
  pen.arc(x, y, 4, 0, 2 * Math.PI);
  pen.setLineDash([]);
  Object.assign(pen, { fillStyle: colour, strokeStyle: DARK, lineWidth: 1 });
  pen.fill();
  pen.stroke();
}

new ResizeObserver(() => (view.fitted ? fit() : pan(0, 0))).observe(stage);
watch(() => repaint("boxes", "top"));
