// @ts-check
// The map of the fleet: one cell for each candidate, in groups. It is one list box, and so one stop for the Tab key.

import { h } from "./dom.js";
import { amount, naturalOrder, number, percent } from "./format.js";

/** @import { Tree } from "./dom.js" */
/** @import { Fleet, FleetItem } from "./types.js" */
/** @typedef {{value: string | undefined, items: FleetItem[], isMerged: boolean, content: string, drawn?: {selected: string | undefined, tree: Tree}}} Group */

/** A label such as the host name has a value for each candidate. So many headings would hide the cells, and be slow to draw. */
const mostGroups = 1000;
/** Up to so many candidates, a cell is large enough for its id. */
const mostNamed = 96;
const levels = ["idle", "≤ 25%", "≤ 50%", "≤ 75%", "< 100%", "full"];

/** The groups of the latest answer. A group that has not changed keeps its tree, which patch() then skips. */
let latest = { fleet: /** @type {Fleet | undefined} */ (undefined), groups: /** @type {Group[]} */ ([]) };

/** @param {string} candidate */
export function cellId(candidate) {
  return `cell-${encodeURIComponent(candidate)}`;
}

/** @param {Element} cell */
export function candidateOf(cell) {
  return decodeURIComponent(cell.id.slice("cell-".length));
}

/**
 * @param {Fleet} fleet
 * @param {string | undefined} selected
 */
export function fleetMap(fleet, selected) {
  if (fleet !== latest.fleet) latest = { fleet, groups: groupsOf(fleet, latest.groups) };
  const { groups } = latest;
  const size = fleet.items.length <= mostNamed ? "named" : fleet.items.length <= 1500 ? "medium" : "small";
  const largest = Math.max(...groups.map((group) => group.items.length));
  return [
    groups[0].isMerged &&
      h("p", { class: "note inset" }, `The label ${fleet.group} has more than ${number(mostGroups)} values, so the candidates are shown as one group.`),
    h("div", {
      id: "map", key: `map ${fleet.group}`, class: `map ${size}`, role: "listbox", tabindex: 0, "--columns": columnsFor(largest, size),
      "aria-label": "Candidates. The arrow keys move, and Enter shows the details.",
    }, groups.map((group) => {
      const own = group.items.some((item) => item.id === selected) ? selected : undefined;
      if (!group.drawn || group.drawn.selected !== own) group.drawn = { selected: own, tree: drawGroup(fleet, group, own) };
      return group.drawn.tree;
    })),
  ];
}

/**
 * Says how many cells a row of a group has.
 * @param {number} largest The number of candidates in the largest group.
 * @param {"named" | "medium" | "small"} size
 */
function columnsFor(largest, size) {
  if (size === "named") return Math.max(2, Math.min(largest, 4));
  const fewest = Math.max(size === "small" ? 10 : 8, Math.ceil(Math.sqrt(2 * largest)));
  // Racks are mostly of one size, and look best with their last row full.
  return Array.from({ length: fewest }, (_, i) => fewest + i).find((columns) => largest % columns === 0) ?? fewest;
}

/**
 * @param {Fleet} fleet
 * @param {Group[]} earlier Those that would look the same are used again.
 * @returns {Group[]}
 */
function groupsOf(fleet, earlier) {
  const byValue = Map.groupBy(fleet.items, (item) => item.group);
  const isMerged = byValue.size > mostGroups;
  const known = new Map(earlier.map((group) => [group.value, group]));
  const groups = [...(isMerged ? new Map([[undefined, fleet.items]]) : byValue)].map(([value, items]) => {
    const content = JSON.stringify([fleet.group, fleet.resource, fleet.items.length > mostNamed, isMerged, items]);
    const before = known.get(value);
    return before?.content === content ? before : { value, items: items.toSorted((a, b) => naturalOrder(a.id, b.id)), isMerged, content };
  });
  // The candidates without the label come last.
  return groups.sort((a, b) => (a.value === undefined ? 1 : b.value === undefined ? -1 : naturalOrder(a.value, b.value)));
}

/**
 * @param {Fleet} fleet
 * @param {Group} group
 * @param {string | undefined} selected
 */
function drawGroup(fleet, { value, items, isMerged }, selected) {
  const title = isMerged || fleet.group === "" ? "All" : value === undefined ? `no ${fleet.group}` : value || "(empty)";
  const use = percent(items.reduce((sum, item) => sum + (item.taken ?? 0), 0), items.reduce((sum, item) => sum + (item.capacity ?? 0), 0));
  return h("div", { key: JSON.stringify([value]), class: "group", role: "group", "aria-label": title, "--cells": items.length },
    h("div", { class: "pair", "aria-hidden": "true" }, h("span", { class: "name", title }, title), h("span", { class: "note" }, use)),
    h("div", { class: "cells" }, items.map((item) => drawCell(fleet, item, item.id === selected))));
}

/**
 * @param {Fleet} fleet
 * @param {FleetItem} item
 * @param {boolean} isSelected
 */
function drawCell({ resource, items }, { id, capacity = 0, taken = 0, cordoned, lost }, isSelected) {
  const state = lost ? "lost" : cordoned ? "cordoned" : "";
  const use = capacity > 0 ? `${amount(resource, taken)} of ${amount(resource, capacity)} ${resource}` : `no ${resource || "resources"}`;
  const attributes = {
    key: id, id: cellId(id), class: `cell level-${levelOf(taken, capacity)} ${state}`, role: "option",
    "aria-label": `${id}: ${use}${state && `, ${state}`}`, "aria-selected": isSelected,
  };
  if (items.length > mostNamed) return { tag: "div", attributes, children: [] };
  return h("div", attributes, h("span", { class: "name" }, id), h("span", {}, state || percent(taken, capacity)));
}

/**
 * Returns an index into levels, or "none".
 * @param {number} taken
 * @param {number} capacity
 */
function levelOf(taken, capacity) {
  if (capacity <= 0) return "none";
  return taken >= capacity ? levels.length - 1 : Math.ceil((4 * taken) / capacity);
}

/** @param {string} resource */
export function mapLegend(resource) {
  const entries = [
    ...levels.map((text, level) => [`level-${level}`, text]),
    ["level-none", `no ${resource || "resources"}`], ["level-0 cordoned", "cordoned"], ["level-0 lost", "lost"],
  ];
  return h("span", { class: "legend" }, entries.map(([kind, text]) => h("span", {}, h("span", { class: `cell ${kind}` }), text)));
}
