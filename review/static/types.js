// The shapes in messages.py.

/** @typedef {[number, number]} Point */
/**
 * @typedef {object} Box
 * @property {Point[]} quad
 * @property {string} name
 * @property {number} difficulty
 * @property {number} doubt
 * @property {string[]} reasons
 * @property {string | null} shape
 * @property {number[] | null} prompt
 * @property {number | null} part
 * @property {boolean} accepted
 */
/** @typedef {{labels: Box[] | null, reviewed: boolean}} Content */
/** @typedef {{x_px: number, y_px: number, radius_px: number}} UnfittedPlace */
/** @typedef {{box?: number[], inside?: Point[], outside?: Point[]}} Ask */
/** @typedef {{label: Box, mask: Point[][], hull: Point[]}} Answer */
/** @typedef {{stem: string, index: number, revision: string}} Place */
/** @typedef {Place & {label: Box, turns: number | null}} Tile */
/** @typedef {[stem: string, state: string, doubt: number, reason: string]} Row */
export {};
