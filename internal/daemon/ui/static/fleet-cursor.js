// @ts-check
// Moves a cursor over the map of the fleet. It changes a few attributes itself, so a key never waits for a drawing.

import { candidateOf, cellId } from "./fleet-map.js";
import { addressWith, go, here } from "./place.js";

/** The candidate that the cursor is on. It is kept by id, so that it stays on the candidate when others come and go. @type {string | undefined} */
let cursor;
/** The selected candidate that the cursor last jumped to. @type {string | undefined} */
let followed;
/** The cell under the pointer. @type {Element | undefined} */
let hovered;

/** @type {Record<string, (cell: Element) => Element | null | undefined>} */
const moves = {
  ArrowLeft: (cell) => cell.previousElementSibling ?? cellsOf(groupOf(cell).previousElementSibling).at(-1),
  ArrowRight: (cell) => cell.nextElementSibling ?? cellsOf(groupOf(cell).nextElementSibling)[0],
  ArrowUp: (cell) => verticalNeighbour(cell, -1),
  ArrowDown: (cell) => verticalNeighbour(cell, 1),
  PageUp: (cell) => cellsOf(groupOf(cell).previousElementSibling)[0],
  PageDown: (cell) => cellsOf(groupOf(cell).nextElementSibling)[0],
  Home: () => cellsOf(map()?.firstElementChild)[0],
  End: () => cellsOf(map()?.lastElementChild).at(-1),
};

export function watchCursor() {
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", ({ target }) => select(cellAround(target)));
  document.addEventListener("pointerover", ({ target }) => {
    hovered = cellAround(target);
    showCursor();
  });
  document.addEventListener("focusin", showCursor);
}

/** Marks the cursor's cell, and describes it or the one under the pointer. Call it after each drawing. */
export function showCursor() {
  const list = map();
  const selected = here().settings.candidate;
  if (!list || selected === undefined) followed = undefined;
  if (!list) return;
  const target = selected !== followed && cellOf(selected);
  if (target) {
    cursor = selected;
    followed = selected;
    target.scrollIntoView({ block: "nearest" });
  }
  const cell = cursorCell();
  const marked = list.querySelector("[data-cursor]");
  if (cell && cell !== marked) {
    marked?.removeAttribute("data-cursor");
    cell.setAttribute("data-cursor", "");
    list.setAttribute("aria-activedescendant", cell.id);
  }
  const described = hovered?.isConnected ? hovered : document.activeElement === list ? cell : undefined;
  const text = described?.getAttribute("aria-label") ?? "";
  const readout = document.getElementById("readout");
  if (readout && readout.dataset.text !== text) readout.dataset.text = text;
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const cell = event.target === map() && cursorCell();
  if (!cell || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Enter" || event.key === " ") {
    event.preventDefault();
    select(cell);
  } else if (Object.hasOwn(moves, event.key)) {
    event.preventDefault();
    const next = moves[event.key](cell) ?? cell;
    cursor = candidateOf(next);
    hovered = undefined;
    next.scrollIntoView({ block: "nearest" });
    showCursor();
  }
}

/** @param {Element | undefined} cell */
function select(cell) {
  if (!cell) return;
  cursor = candidateOf(cell);
  go(addressWith({ candidate: cursor }));
}

/**
 * Finds the cell above or below, in the same group or else in the nearest one.
 * @param {Element} cell
 * @param {1 | -1} direction
 */
function verticalNeighbour(cell, direction) {
  const inGroup = nearestInNextRow(cell, direction, cell);
  if (inGroup) return inGroup;
  const cells = cellsOf(nearestInNextRow(groupOf(cell), direction, cell));
  const edge = cells.at(direction > 0 ? 0 : -1);
  return edge && nearestInRow(edge, direction, cell);
}

/**
 * Walks over the siblings of an element until the next row begins.
 * @param {Element} start
 * @param {1 | -1} direction
 * @param {Element} cell
 */
function nearestInNextRow(start, direction, cell) {
  const { top } = start.getBoundingClientRect();
  let element = sibling(start, direction);
  while (element && element.getBoundingClientRect().top === top) element = sibling(element, direction);
  return element && nearestInRow(element, direction, cell);
}

/**
 * Of the row that begins with an element, returns the one that is most nearly in line with a cell.
 * @param {Element} first
 * @param {1 | -1} direction
 * @param {Element} cell
 */
function nearestInRow(first, direction, cell) {
  const { x, width } = cell.getBoundingClientRect();
  const { top } = first.getBoundingClientRect();
  let best = first;
  let least = Infinity;
  for (let element = /** @type {Element | null} */ (first); element; element = sibling(element, direction)) {
    const box = element.getBoundingClientRect();
    if (box.top !== top) break;
    const distance = Math.abs(box.x + box.width / 2 - (x + width / 2));
    if (distance < least) [best, least] = [element, distance];
  }
  return best;
}

/**
 * @param {Element} element
 * @param {1 | -1} direction
 */
function sibling(element, direction) {
  return direction > 0 ? element.nextElementSibling : element.previousElementSibling;
}

function map() {
  return document.getElementById("map");
}

function cursorCell() {
  return cellOf(cursor) ?? map()?.querySelector(".cell");
}

/** @param {string | undefined} candidate */
function cellOf(candidate) {
  return candidate === undefined ? null : document.getElementById(cellId(candidate));
}

/** @param {EventTarget | null} target */
function cellAround(target) {
  return (target instanceof Element && target.closest("#map .cell")) || undefined;
}

/** @param {Element} cell */
function groupOf(cell) {
  return /** @type {Element} */ (cell.closest(".group"));
}

/** @param {Element | null | undefined} group */
function cellsOf(group) {
  return [...(group?.querySelectorAll(".cell") ?? [])];
}
