// @ts-check
// One request: what it asks for, where it stands, and each plugin's part in a decision about it.

import { pathOf } from "./api.js";
import { h } from "./dom.js";
import { age, demand, moment, number } from "./format.js";
import { read } from "./live.js";
import { chips, empty, facts, pending, placementList, queueLink, requestLink, stateBadge } from "./parts.js";
import { explanation } from "./request-explanation.js";

/** @import { Reading } from "./live.js" */
/** @import { Settings } from "./place.js" */
/** @import { Status } from "./types.js" */

/** The daemon runs a cycle to find a waiting request's reason, so this is asked less often than other things. */
const everyMs = 5000;

/** @param {Settings} settings */
export function requestView({ id }) {
  if (!id) return empty("The link names no request", "Search for one above.");
  /** @type {Reading<Status>} */
  const reading = read(pathOf("requests", id), everyMs);
  if (reading.failure?.kind === "missing") {
    return h("section", { class: "panel" }, empty(`There is no request ${id}`, "Berth forgets a request when it has ended. If this one has not, search for a part of its id."));
  }
  return reading.data ? [summary(reading.data), ...explanation(reading.data)] : pending(reading);
}

/** @param {Status} request */
function summary(request) {
  const { state, reason, position, placements, deadline } = request;
  /** @param {string | undefined} time */
  const past = (time) => time && `${moment(time)}, ${age(time)} ago`;
  return h("section", { class: "panel request" },
    h("header", {}, h("h2", { class: "name" }, request.id), stateBadge(state)),
    h("div", { class: "inset" },
      reason && h("p", { class: "why" }, h("strong", {}, state === "waiting" ? "Why it waits: " : "Why it lacks members: "), reason),
      facts([
        ["Asks for", demand(request)],
        ["Queue", [queueLink(request.queue), position !== undefined && `, at position ${number(position)}`]],
        ["Profile", request.profile ?? "default"],
        ["Priority", number(request.priority ?? 0)],
        ["Arrived", past(request.arrived)],
        ["Started", past(request.started)],
        ["Expected start", request.expected_start && moment(request.expected_start)],
        ["Estimate", request.estimate],
        ["Preempted for", request.by && requestLink(request.by)],
        ["Missing members", request.missing !== undefined && number(request.missing)],
        ["Loses its room", deadline && moment(deadline)],
        ["Preemptions", request.preemptions !== undefined && number(request.preemptions)],
        ["Placed on", placements && placementList(placements, 48)],
        ["Labels", chips(request.labels)],
        ["Spec", request.spec && h("code", {}, JSON.stringify(request.spec))],
      ])));
}
