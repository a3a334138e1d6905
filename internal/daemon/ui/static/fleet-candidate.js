// @ts-check
// The details of one candidate, and what runs on it.

import { pathOf } from "./api.js";
import { h } from "./dom.js";
import { amount, counted, demand, lookUp, naturalOrder, number } from "./format.js";
import { read } from "./live.js";
import { badge, bar, chips, empty, facts, pending, requestLink } from "./parts.js";
import { addressWith, withQuery } from "./place.js";

/** @import { Reading } from "./live.js" */
/** @import { Candidate, List, Reservation } from "./types.js" */

const mostReservations = 250;

/** @param {string} id */
export function candidateDetails(id) {
  /** @type {Reading<Candidate>} */
  const reading = read(pathOf("candidates", id));
  const candidate = reading.data;
  const isGone = reading.failure?.kind === "missing";
  const running = !isGone && work(id);
  return h("aside", { class: "panel details", "aria-label": "The selected candidate" },
    h("header", {},
      h("h2", { class: "name" }, id),
      candidate?.cordoned && badge("warning", "cordoned"),
      candidate?.lost && badge("bad", "lost"),
      h("a", { class: "close", href: addressWith({ candidate: undefined }), "aria-label": "Close the details", "aria-keyshortcuts": "Escape" }, "×")),
    isGone ? empty("There is no such candidate", "It may have been deleted. Search for a part of its id.") : !candidate && pending(reading),
    candidate && h("div", { class: "inset" }, use(candidate), description(candidate), running));
}

/** @param {Candidate} candidate */
function use({ capacity = {}, used, reserved }) {
  return h("div", { class: "gauges" }, Object.keys(capacity).sort(naturalOrder).flatMap((name) => {
    const [outside, own] = [lookUp(used, name) ?? 0, lookUp(reserved, name) ?? 0];
    return [
      h("span", { class: "name" }, name),
      bar(capacity[name], [["reserved", own], ["outside", outside]]),
      h("span", { class: "number" }, `${amount(name, own + outside)} of ${amount(name, capacity[name])}`),
    ];
  }));
}

/** @param {Candidate} candidate */
function description({ labels, sets, metrics, ttl }) {
  return facts([
    ["Labels", chips(labels)],
    ["Sets", chips(sets && Object.fromEntries(Object.entries(sets).map(([name, set]) => [name, set.join(", ")])))],
    ["Metrics", chips(metrics && Object.fromEntries(Object.entries(metrics).map(([name, value]) => [name, number(value)])))],
    ["Must report", ttl && `every ${ttl}`],
  ]);
}

/** @param {string} candidate */
function work(candidate) {
  /** @type {Reading<List<Reservation>>} */
  const reading = read(withQuery("v1/reservations", { candidate, limit: String(mostReservations) }));
  if (!reading.data) return pending(reading);
  const { items, next } = reading.data;
  return h("section", {},
    h("h3", {}, items.length === 0 ? "Nothing runs here" : next ? `The first ${items.length} requests here` : `${counted(items.length, "request")} here`),
    h("ul", { class: "work" }, items.map((reservation) => {
      const members = reservation.placements.reduce((sum, placement) => sum + (placement.candidate === candidate ? placement.count : 0), 0);
      const isSpread = reservation.placements.some((placement) => placement.candidate !== candidate);
      return h("li", { key: reservation.id },
        h("div", { class: "pair" }, requestLink(reservation.id), h("span", { class: "note name" }, reservation.queue ?? "default")),
        h("div", { class: "note" }, demand(reservation), isSpread && ` · ${counted(members, "member")} here`));
    })));
}
