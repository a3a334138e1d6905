// @ts-check
// The fleet: how full each resource is, a map of the candidates, and the details of one.

import { h } from "./dom.js";
import { candidateDetails } from "./fleet-candidate.js";
import { fleetMap, mapLegend } from "./fleet-map.js";
import { amount, counted, number, percent } from "./format.js";
import { isOutage, read } from "./live.js";
import { bar, barLegend, empty, pending } from "./parts.js";
import { addressOf, addressWith, withQuery } from "./place.js";

/** @import { Reading } from "./live.js" */
/** @import { Settings } from "./place.js" */
/** @import { Fleet, List, Resource } from "./types.js" */

const mostCandidates = 10_000;

/** The map stays while the one for other settings loads, so that the controls keep the focus. @type {Fleet | undefined} */
let previous;

/** @param {Settings} settings */
export function fleetView({ group, resource, match, candidate }) {
  /** @type {Reading<Fleet>} */
  const reading = read(withQuery("v1/fleet", { group, resource, match, limit: String(mostCandidates) }));
  const fleet = reading.data ?? (reading.failure && !isOutage(reading.failure) ? undefined : previous);
  previous = fleet;
  /** @type {Reading<List<Resource>>} */
  const resources = read("v1/resources");
  if (!fleet) return pending(reading);
  // The cards are above the map. If they came after it, the map would move from under the pointer.
  if (!resources.data && !resources.failure) return pending(resources);
  if (fleet.total === 0) return noCandidates();
  return [
    resourceCards(resources.data?.items ?? [], fleet.resource),
    h("div", { class: "beside" },
      h("section", { class: "panel fleet", "aria-label": "Candidates", "aria-busy": !reading.data },
        h("header", {},
          choice("Group by", "group", group ?? fleet.group, ["", ...fleet.labels]),
          choice("Colour by", "resource", resource ?? fleet.resource, fleet.resources),
          h("input", { type: "search", name: "match", value: match ?? "", placeholder: "Filter by id or label", "aria-label": "Filter by id or label", autocomplete: "off" }),
          h("div", { class: "note", id: "census" }, census(fleet))),
        fleet.matched === 0 ? empty("No candidate matches", "The filter looks in ids, and in labels written as KEY=VALUE.") : fleetMap(fleet, candidate),
        h("footer", {}, mapLegend(fleet.resource), h("span", { id: "readout", class: "note", "aria-hidden": "true" }))),
      candidate !== undefined && candidateDetails(candidate)),
  ];
}

function noCandidates() {
  return h("section", { class: "panel" }, empty("There are no candidates yet",
    "Add one with ", h("code", {}, "PUT /v1/candidates/{id}"), ", or name a file as ", h("code", {}, "candidates"), " under ", h("code", {}, "[server]"),
    ". Model servers are listed under ", h("a", { href: addressOf("gateway") }, "Gateway"), "."));
}

/** @param {Fleet} fleet */
function census({ total, matched, items }) {
  const cordoned = items.filter((item) => item.cordoned).length;
  const lost = items.filter((item) => item.lost).length;
  return [
    matched === total ? counted(total, "candidate") : `${number(matched)} of ${counted(total, "candidate")}`,
    items.length < matched && `the first ${number(items.length)} are shown, so filter to see the others`,
    cordoned > 0 && `${number(cordoned)} cordoned`,
    lost > 0 && `${number(lost)} lost`,
  ].filter(Boolean).join(" · ");
}

/**
 * @param {string} label
 * @param {string} name The setting that it changes.
 * @param {string} value It is offered even if the fleet no longer has it.
 * @param {string[]} options
 */
function choice(label, name, value, options) {
  return h("label", {}, label,
    h("select", { name, value }, [...new Set([...options, value])].map((option) => h("option", { key: option, value: option }, option || "nothing"))));
}

/**
 * @param {Resource[]} all
 * @param {string} chosen
 */
function resourceCards(all, chosen) {
  const resources = all.filter(({ capacity }) => capacity > 0);
  return h("section", { class: "resources", "aria-label": "Resources" },
    h("div", { class: "cards" }, resources.map(({ name, capacity, used, reserved, unavailable, free }) =>
      h("a", { key: name, class: "panel card", href: addressWith({ resource: name }), "aria-current": name === chosen },
        h("span", { class: "pair" }, h("span", { class: "name" }, name), h("strong", {}, percent(used + reserved, capacity))),
        bar(capacity, [["reserved", reserved], ["outside", used], ["unavailable", unavailable]]),
        h("span", { class: "pair note" }, h("span", {}, `${amount(name, used + reserved)} of ${amount(name, capacity)}`),
          h("span", {}, unavailable > 0 && `${amount(name, unavailable)} unavailable · `, `${amount(name, free)} free`))))),
    resources.length > 0 && barLegend([["reserved", "reserved"], ["outside", "used outside Berth"], ["unavailable", "idle, but cordoned or lost"]]));
}
