// @ts-check
// The small pieces that several views are made of. parts.css styles them.

import { h } from "./dom.js";
import { number, sentence } from "./format.js";
import { isOutage } from "./live.js";
import { addressOf } from "./place.js";

/** @import { Child, Tree } from "./dom.js" */
/** @import { Reading } from "./live.js" */
/** @import { Labels, Placement, Status } from "./types.js" */
/** @typedef {"good" | "warning" | "bad" | "plain"} Tone */

/**
 * @param {Child} title
 * @param {Child} note
 * @param {Child[]} content
 */
export function panel(title, note, ...content) {
  return h("section", { class: "panel" }, h("header", {}, h("h2", {}, title), h("div", { class: "note" }, note)), ...content);
}

/**
 * Stands in for content that isn't there, and says what to do about it.
 * @param {string} title
 * @param {Child[]} advice
 */
export function empty(title, ...advice) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, ...advice));
}

/**
 * Stands in for data that has not come.
 * @param {Reading<unknown>} reading
 */
export function pending({ failure }) {
  if (!failure) return h("div", { class: "empty loading" }, "Loading…");
  return isOutage(failure) ? empty("No data yet", "It appears when the daemon answers.") : empty("This cannot be shown", sentence(failure.detail));
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {Status["state"]} state */
export function stateBadge(state) {
  return badge(state === "placed" ? "good" : state === "waiting" ? "plain" : "warning", state);
}

/**
 * @param {string} label What the table lists, for screen readers.
 * @param {(string | Tree)[]} headings
 * @param {Tree[]} rows
 */
export function table(label, headings, rows) {
  const head = headings.map((heading) => (typeof heading === "string" ? h("th", { scope: "col" }, heading) : heading));
  return h("div", { class: "scrolls" }, h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)));
}

/** @param {Child[]} content */
export function numberHeading(...content) {
  return h("th", { scope: "col", class: "number" }, ...content);
}

/** @param {Child[]} content */
export function cell(...content) {
  return h("td", {}, ...content);
}

/** @param {number | string} value */
export function numberCell(value) {
  return h("td", { class: value === 0 ? "number faint" : "number" }, typeof value === "number" ? number(value) : value);
}

/**
 * A bar, for the eye only. Its figures must be given as text beside it.
 * @param {number} whole
 * @param {[kind: string, size: number][]} segments
 * @param {number} [mark] Where to draw a line.
 */
export function bar(whole, segments, mark) {
  /** @param {number} size */
  const share = (size) => `${whole > 0 ? Math.min(100, (100 * size) / whole).toFixed(2) : 0}%`;
  return h("span", { class: "bar", "aria-hidden": "true" },
    segments.map(([kind, size]) => h("span", { class: kind, "--size": share(size) })),
    mark !== undefined && h("span", { class: "mark", "--at": share(mark) }));
}

/** @param {[kind: string, meaning: string][]} entries */
export function barLegend(entries) {
  return h("span", { class: "legend" }, entries.map(([kind, meaning]) => h("span", {}, h("span", { class: `swatch ${kind}` }), meaning)));
}

/** @param {[term: string, value: Child][]} entries Those without a value are left out. */
export function facts(entries) {
  const given = entries.filter(([, value]) => value);
  return h("dl", { class: "facts" }, given.map(([term, value]) => h("div", { key: term }, h("dt", {}, term), h("dd", {}, value))));
}

/** @param {Labels | undefined} labels */
export function chips(labels) {
  return labels && h("span", { class: "chips" }, Object.entries(labels).map(([key, value]) => h("span", { key }, `${key}=${value}`)));
}

/** @param {string} id */
export function requestLink(id) {
  return h("a", { class: "name", href: addressOf("request", { id }) }, id);
}

/** @param {string} candidate */
export function candidateLink(candidate) {
  return h("a", { class: "name", href: addressOf("fleet", { candidate }) }, candidate);
}

/** @param {string} [queue] */
export function queueLink(queue = "default") {
  return h("a", { class: "name", href: addressOf("queues", { queue }) }, queue);
}

/**
 * @param {Placement[]} placements
 * @param {number} most
 */
export function placementList(placements, most) {
  return h("span", { class: "inline-list" },
    placements.slice(0, most).map(({ candidate, count, role, allocations }) => {
      const devices = Object.values(allocations ?? {}).flatMap((allocation) => Object.keys(allocation.demand ?? {}));
      const details = [count > 1 && `× ${number(count)}`, role && `as ${role}`, devices.join(" ")].filter(Boolean).join(" ");
      return h("span", { key: candidate }, candidateLink(candidate), details !== "" && h("span", { class: "faint" }, ` ${details}`));
    }),
    placements.length > most && h("span", { class: "faint" }, `and ${number(placements.length - most)} more`));
}

/**
 * Links to other pages of a list. A link without an address stays in its place, so that it keeps the focus.
 * @param {[text: string, address: string | false][]} links
 */
export function pager(links) {
  return links.some(([, address]) => address) && h("nav", { class: "pager", "aria-label": "Pages" },
    links.map(([text, href]) => h("a", { key: text, href, role: "link", tabindex: href ? 0 : -1, "aria-disabled": !href }, text)));
}
