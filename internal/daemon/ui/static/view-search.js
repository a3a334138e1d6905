// @ts-check
// Finds candidates, requests and queues. The daemon does the searching, so the page never loads a whole list.

import { h } from "./dom.js";
import { amount, demand, number } from "./format.js";
import { read } from "./live.js";
import { badge, candidateLink, cell, empty, numberCell, numberHeading, panel, pending, queueLink, requestLink, stateBadge, table } from "./parts.js";
import { addressOf, withQuery } from "./place.js";

/** @import { Reading } from "./live.js" */
/** @import { Settings } from "./place.js" */
/** @import { Fleet, List, Queue, Status } from "./types.js" */

const limit = "10";
/** A search looks at every request and every candidate. */
const everyMs = 10_000;

/** @param {Settings} settings */
export function searchView({ q = "" }) {
  const text = q.trim();
  if (text === "") return h("section", { class: "panel" }, empty("Type to search", "Give a part of an id or of a queue's name, or a label as KEY=VALUE."));
  return [queues(text), requests(text), candidates(text)];
}

/** @param {string} text */
function queues(text) {
  /** @type {Reading<List<Queue>>} */
  const reading = read("v1/queues");
  if (!reading.data) return panel("Queues", "", pending(reading));
  const found = reading.data.items.filter((queue) => queue.name.toLowerCase().includes(text.toLowerCase()));
  if (found.length === 0) return panel("Queues", "No queue matches.");
  return panel("Queues", `${number(found.length)} found`, table("Queues", ["Queue", numberHeading("Waiting"), numberHeading("Running")],
    found.map((queue) => h("tr", { key: queue.name }, cell(queueLink(queue.name)), numberCell(queue.waiting), numberCell(queue.running)))));
}

/** @param {string} text */
function requests(text) {
  /** @type {Reading<List<Status>>[]} */
  const readings = [read(withQuery("v1/requests", { match: text, limit }), everyMs)];
  if (text.includes("=")) readings.push(read(withQuery("v1/requests", { label: text, limit }), everyMs));
  const late = readings.find((reading) => !reading.data);
  if (late) return panel("Requests", "", pending(late));
  const found = [...new Map(readings.flatMap((reading) => reading.data?.items ?? []).map((request) => [request.id, request])).values()];
  if (found.length === 0) return panel("Requests", "No request matches.");
  const hasMore = readings.some((reading) => reading.data?.next);
  return panel("Requests", hasMore ? `The first ${found.length}. Type more to narrow them down.` : `${found.length} found`,
    table("Requests", ["Request", "State", "Queue", "Asks for", "Why it waits"], found.map((request) => h("tr", { key: request.id },
      cell(requestLink(request.id)), cell(stateBadge(request.state)), h("td", { class: "name" }, request.queue ?? "default"),
      h("td", { class: "demand" }, demand(request)), h("td", { class: "reason" }, request.reason)))));
}

/** @param {string} match */
function candidates(match) {
  /** @type {Reading<Fleet>} */
  const reading = read(withQuery("v1/fleet", { match, limit }), everyMs);
  if (!reading.data) return panel("Candidates", "", pending(reading));
  const { items, matched, group, resource } = reading.data;
  if (matched === 0) return panel("Candidates", "No candidate matches.");
  const count = matched > items.length ? `The first ${items.length} of ${number(matched)}` : `${matched} found`;
  return panel("Candidates", [count, h("a", { href: addressOf("fleet", { match }) }, "Show on the map")],
    table("Candidates", ["Candidate", group, numberHeading(resource)], items.map(({ id, group: value, capacity = 0, taken = 0, cordoned, lost }) =>
      h("tr", { key: id },
        cell(candidateLink(id), " ", cordoned && badge("warning", "cordoned"), lost && badge("bad", "lost")),
        h("td", { class: "name" }, value),
        numberCell(capacity > 0 ? `${amount(resource, taken)} of ${amount(resource, capacity)}` : "–")))));
}
