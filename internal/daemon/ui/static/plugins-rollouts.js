// @ts-check
// Canaries, and how each shadow differs from its live profile.

import { h } from "./dom.js";
import { moment, number, percent } from "./format.js";
import { read } from "./live.js";
import { badge, bar, cell, empty, numberCell, numberHeading, panel, pending, placementList, requestLink, table } from "./parts.js";

/** @import { Reading } from "./live.js" */
/** @import { Outcome, Shadow, Shadows } from "./types.js" */

export function rollouts() {
  /** @type {Reading<Shadows>} */
  const reading = read("v1/shadows");
  const title = "Shadows and canaries";
  if (!reading.data) return [panel(title, "", pending(reading))];
  const { items: shadows, canaries } = reading.data;
  if (shadows.length + canaries.length === 0) {
    return [panel(title, "", empty("No profile has a shadow or a canary",
      "To see what another profile would do with live requests, add ", h("code", {}, 'shadow = "next"'), " to a profile."))];
  }
  return [
    canaries.length > 0 && panel("Canaries", "A canary decides its share of the profile's requests, and is obeyed.",
      table("Canaries", ["Profile", "Canary", numberHeading("Share"), h("td")], canaries.map(({ profile, canary, percent: share }) =>
        h("tr", { key: profile }, h("th", { scope: "row", class: "name" }, profile), h("td", { class: "name" }, canary),
          numberCell(`${number(share)}%`), h("td", { class: "share" }, bar(100, [["reserved", share]])))))),
    ...shadows.map(shadowPanel),
  ];
}

/** @param {Shadow} shadow */
function shadowPanel({ profile, shadow, since, compared, different, failed, skipped, examples }) {
  /** @type {(term: string, value: string) => import("./dom.js").Tree} */
  const figure = (term, value) => h("div", {}, h("dt", {}, term), h("dd", {}, value));
  return panel(["The shadow ", h("span", { class: "name" }, shadow), " of ", h("span", { class: "name" }, profile)], `Asked since ${moment(since)}, and never obeyed.`,
    h("dl", { class: "figures inset" },
      figure("Compared", number(compared)),
      figure("Different", compared > 0 ? `${number(different)} (${percent(different, compared)})` : "0"),
      figure("Of those, failed", number(failed)),
      figure("Skipped", number(skipped))),
    examples?.length
      ? table("The latest differences", ["Time", "Request", "Live", "Shadow"], examples.map((example) =>
        h("tr", { key: `${example.time} ${example.request}` },
          h("td", { class: "time" }, moment(example.time)), cell(requestLink(example.request)), outcome(example.live), outcome(example.shadow))))
      : h("p", { class: "note inset" }, compared > 0 ? "It has agreed on every request so far." : "No request has come yet."));
}

/** @param {Outcome} outcome */
function outcome({ status, reason, placements }) {
  return h("td", { class: "outcome" },
    status === "placed" ? placementList(placements ?? [], 4) : [badge(status === "error" ? "bad" : "warning", status), " ", reason]);
}
