// @ts-check
// Each filter's and scorer's part in a dry run of a request.

import { pathOf } from "./api.js";
import { h } from "./dom.js";
import { counted, lookUp, number } from "./format.js";
import { read } from "./live.js";
import { badge, bar, candidateLink, cell, empty, numberCell, numberHeading, panel, pending, table } from "./parts.js";

/** @import { Reading } from "./live.js" */
/** @import { Explanation, Status, Verdict } from "./types.js" */

/** An explanation asks every plugin about every candidate. */
const everyMs = 5000;
const best = 10;
/** How many colours page.css has for scorers. */
const colours = 6;

/** What the engine's own reasons to reject a candidate mean. Any other name is a filter's. */
const engineRules = {
  request: "the request's only or exclude",
  cordon: "cordoned",
  capacity: "too little room",
  ttl: "lost",
  promise: "room kept for a waiting request",
  limit: "a queue's limit",
};

/** @param {Status} request */
export function explanation(request) {
  /** @type {Reading<Explanation>} */
  const reading = read(`${pathOf("requests", request.id)}/explain?limit=${best}`, everyMs);
  const title = "If it were decided now";
  if (!reading.data) return [panel(title, "", pending(reading))];
  const { profile, status, reason, role, warnings = [] } = reading.data;
  const wasAsked = reading.data.considered > 0; // a decision that fails, for example, has no verdicts
  const caveat = request.state === "waiting"
    ? "This is a dry run on the present state. It is not a record of an earlier try, and the queue's order still applies."
    : "This is a dry run on the present state, without the request's own reservation. It is not a record of the decision that placed it.";
  return [
    panel(title, status === "placed" ? badge("good", "it fits") : badge(status === "error" ? "bad" : "warning", status),
      h("div", { class: "inset" },
        h("p", { class: "note" }, caveat, role && ` It covers the role ${role}.`,
          profile !== (request.profile ?? "default") && ` The canary ${profile} decides this request.`),
        reason && h("p", {}, reason),
        warnings.map((warning) => h("p", {}, badge("warning", "warning"), " ", warning))),
      wasAsked && filters(reading.data)),
    wasAsked && scorers(reading.data, new Set(request.placements?.map((placement) => placement.candidate))),
  ];
}

/** @param {Explanation} explanation */
function filters({ considered, rejected = [] }) {
  const left = rejected.reduce((count, rule) => count - rule.count, considered);
  /** @type {(count: number, kind: string) => import("./dom.js").Tree} */
  const share = (count, kind) => h("td", { class: "share" }, bar(considered, [[kind, count]]));
  return table("Filters", ["Filter", numberHeading("Candidates"), h("td"), "For example"], [
    ...rejected.map(({ by, count, reason }) => h("tr", { key: `by ${by}` },
      h("th", { scope: "row" }, "Rejected by ", h("strong", { class: "name" }, by), " ", h("span", { class: "note" }, lookUp(engineRules, by) ?? "plugin")),
      numberCell(count), share(count, "borrowed"), h("td", { class: "reason" }, reason))),
    h("tr", { key: "left" }, h("th", { scope: "row" }, h("strong", {}, "Left"), " ", h("span", { class: "note" }, `of ${counted(considered, "candidate")}`)),
      numberCell(left), share(left, "reserved"), cell()),
  ]);
}

/**
 * @param {Explanation} explanation
 * @param {Set<string>} placedOn
 */
function scorers({ candidates = [] }, placedOn) {
  const verdicts = candidates.filter((verdict) => verdict.total !== undefined || placedOn.has(verdict.id));
  if (verdicts.length === 0) return panel("Scores", "", empty("Nothing was scored", "No candidate is left after the filters."));
  const weights = new Map(verdicts.flatMap((verdict) => Object.entries(verdict.scores ?? {}).map(([name, { weight }]) => [name, weight])));
  const names = [...weights.keys()];
  const highest = Math.max(...verdicts.map((verdict) => verdict.total ?? 0));
  return panel("Scores", names.length > 0 ? "The best candidates. The total is the weighted mean of the scores, so the scorers' parts add up to it." : "No scorer has a say, so the picker alone chooses.",
    table("Scores",
      ["Candidate", numberHeading("Total"), h("td"), ...names.map((name, i) =>
        numberHeading(h("span", { class: `swatch scorer-${i % colours}` }), h("span", { class: "name" }, name), `, weight ${number(weights.get(name) ?? 0)}`))],
      verdicts.map((verdict) => h("tr", { key: verdict.id, class: placedOn.has(verdict.id) && "selected" },
        h("th", { scope: "row" }, candidateLink(verdict.id), " ", placedOn.has(verdict.id) && badge("good", "placed here")),
        verdict.total === undefined
          ? h("td", { colspan: names.length + 2 }, `Now rejected by ${verdict.rejected_by}: ${verdict.reason ?? ""}`)
          : scoreCells(verdict, names, highest)))));
}

/**
 * @param {Verdict} verdict
 * @param {string[]} names
 */
function partsOf({ scores }, names) {
  const weights = Object.values(scores ?? {}).reduce((sum, score) => sum + score.weight, 0);
  return names.map((name) => lookUp(scores, name)).map((score) => (score && weights > 0 ? (score.score * score.weight) / weights : 0));
}

/**
 * @param {Verdict} verdict
 * @param {string[]} names
 * @param {number} highest
 */
function scoreCells(verdict, names, highest) {
  const parts = partsOf(verdict, names);
  return [
    numberCell((verdict.total ?? 0).toFixed(3)),
    h("td", { class: "share" }, bar(highest, parts.map((part, i) => [`scorer-${i % colours}`, part]))),
    ...names.map((name, i) => {
      const score = lookUp(verdict.scores, name);
      if (!score) return numberCell("–");
      const raw = score.raw === score.score ? "" : `raw ${score.raw === null ? "missing" : number(score.raw)}, `;
      return h("td", { class: "number" }, h("span", { class: "note" }, `${raw}score ${score.score.toFixed(3)} → `), parts[i].toFixed(3));
    }),
  ];
}
