// @ts-check
// The tree of queues, and who waits in one of them.

import { pathOf } from "./api.js";
import { h } from "./dom.js";
import { age, amount, demand, lookUp, moment, number } from "./format.js";
import { read } from "./live.js";
import { bar, barLegend, cell, empty, numberCell, numberHeading, pager, panel, pending, requestLink, table } from "./parts.js";
import { addressOf, withQuery } from "./place.js";

/** @import { Reading } from "./live.js" */
/** @import { Settings } from "./place.js" */
/** @import { List, Queue, Status } from "./types.js" */
/** @typedef {{queue: Queue, ancestors: string[], isLeaf: boolean}} Row */

const pageSize = 50;
/** Resources with a quota or a limit always have a column. Others fill the table up to this many. */
const fewestColumns = 3;

/** The queue that was chosen for the user. It stays while any request waits in it. @type {string | undefined} */
let chosen;

/** @param {Settings} settings */
export function queuesView({ queue: name, after }) {
  /** @type {Reading<List<Queue>>} */
  const reading = read("v1/queues");
  if (!reading.data) return pending(reading);
  const rows = inTreeOrder(reading.data.items, undefined, []);
  const shown = leafToShow(rows, name);
  return [
    tree(rows, shown),
    shown ? waitingList(shown, Math.max(0, Number.parseInt(after ?? "", 10) || 0))
      : h("section", { class: "panel" }, empty(`There is no queue ${name}`, "Choose one above.")),
  ];
}

/**
 * @param {Queue[]} queues
 * @param {string | undefined} parent
 * @param {string[]} ancestors
 * @returns {Row[]}
 */
function inTreeOrder(queues, parent, ancestors) {
  return queues.filter((queue) => queue.parent === parent).flatMap((queue) => {
    const below = inTreeOrder(queues, queue.name, [...ancestors, queue.name]);
    return [{ queue, ancestors, isLeaf: below.length === 0 }, ...below];
  });
}

/**
 * Requests wait only in queues without children. For any other queue, or for none, this chooses the busiest one below it.
 * @param {Row[]} rows
 * @param {string | undefined} name
 */
function leafToShow(rows, name) {
  const leaves = rows
    .filter((row) => row.isLeaf && (name === undefined || row.queue.name === name || row.ancestors.includes(name)))
    .map((row) => row.queue)
    .sort((a, b) => b.waiting - a.waiting);
  const leaf = leaves.find((queue) => queue.name === chosen && queue.waiting > 0) ?? leaves.at(0);
  chosen = leaf?.name;
  return leaf;
}

/**
 * @param {Row[]} rows
 * @param {Queue | undefined} shown
 */
function tree(rows, shown) {
  const bounded = new Set(rows.flatMap(({ queue }) => Object.keys({ ...queue.quota, ...queue.limit })).sort());
  const others = new Set(rows.flatMap(({ queue }) => Object.keys(queue.used)).filter((name) => !bounded.has(name)).sort());
  const resources = [...bounded, ...others].slice(0, Math.max(bounded.size, fewestColumns));
  return panel("Queues", bounded.size > 0 && barLegend([["reserved", "within quota"], ["borrowed", "borrowed"], ["outside", "no quota"], ["mark", "quota"]]),
    table("Queues",
      ["Queue", ...["Waiting", "Running", "Weight", "Share"].map((text) => numberHeading(text)), ...resources.map((name) => h("th", { scope: "col", class: "usage" }, name))],
      rows.map(({ queue, ancestors }) => h("tr", { key: queue.name, class: queue === shown && "selected" },
        h("th", { scope: "row", class: ancestors.length > 0 ? "branch child" : "branch", "--depth": ancestors.length },
          h("a", { class: "name", href: addressOf("queues", { queue: queue.name }), "aria-current": queue === shown }, queue.name),
          queue.parent && h("span", { class: "unseen" }, `, below ${queue.parent}`)),
        [queue.waiting, queue.running, queue.weight, queue.share].map(numberCell),
        resources.map((name) => usage(queue, name))))));
}

/**
 * @param {Queue} queue
 * @param {string} resource
 */
function usage(queue, resource) {
  const used = lookUp(queue.used, resource) ?? 0;
  const quota = lookUp(queue.quota, resource);
  const limit = lookUp(queue.limit, resource);
  const bounds = [quota !== undefined && `quota ${amount(resource, quota)}`, limit !== undefined && `limit ${amount(resource, limit)}`].filter(Boolean);
  const within = Math.min(used, quota ?? 0);
  return h("td", { class: "usage" },
    h("span", { class: "pair" }, h("span", { class: used === 0 && "faint" }, amount(resource, used)), " ", h("span", { class: "note" }, bounds.join(" · "))),
    bounds.length > 0 && bar(Math.max(used, limit ?? quota ?? 0), [["reserved", within], [quota === undefined ? "outside" : "borrowed", used - within]], quota));
}

/**
 * @param {Queue} queue
 * @param {number} after The position after which the page begins.
 */
function waitingList(queue, after) {
  const title = ["Waiting in ", h("span", { class: "name" }, queue.name)];
  if (queue.waiting === 0) return panel(title, "", empty("Nobody waits here", "A request waits if it was submitted to this queue and doesn't fit yet."));
  /** @type {Reading<List<Status>>} */
  const reading = read(withQuery(`${pathOf("queues", queue.name)}/waiting`, { limit: String(pageSize), after: after > 0 ? String(after) : undefined }));
  /** @param {number} position */
  const pageAfter = (position) => addressOf("queues", { queue: queue.name, after: position > 0 ? String(position) : undefined });
  const last = Math.min(after + pageSize, queue.waiting);
  const note = [
    after < last && `${number(after + 1)} to ${number(last)} of ${number(queue.waiting)}`,
    pager([
      ["First", after > 0 && pageAfter(0)],
      ["Previous", after > 0 && pageAfter(after - pageSize)],
      ["Next", last < queue.waiting && pageAfter(last)],
      ["Last", last < queue.waiting && pageAfter(queue.waiting - 1 - ((queue.waiting - 1) % pageSize))],
    ]),
  ];
  if (!reading.data) return panel(title, note, pending(reading));
  if (reading.data.items.length === 0) return panel(title, note, empty("Nobody waits this far back", "Go to the first page."));
  return panel(title, note, table("Waiting requests",
    [numberHeading("#"), "Request", "Asks for", numberHeading("Priority"), numberHeading("Waited"), "Why"],
    reading.data.items.map((request) => h("tr", { key: request.id },
      numberCell(request.position ?? 0), cell(requestLink(request.id)), h("td", { class: "demand" }, demand(request)),
      numberCell(request.priority ?? 0), numberCell(age(request.arrived)),
      h("td", { class: "reason" }, request.reason, request.expected_start && h("div", { class: "note" }, `Expected to start at ${moment(request.expected_start)}`))))));
}
