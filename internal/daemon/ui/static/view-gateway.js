// @ts-check
// The gateway's endpoints, as its plugins see them.

import { h } from "./dom.js";
import { counted, lookUp, number } from "./format.js";
import { read } from "./live.js";
import { badge, cell, chips, empty, numberCell, numberHeading, pager, panel, pending, table } from "./parts.js";
import { addressOf, withQuery } from "./place.js";

/** @import { Reading } from "./live.js" */
/** @import { Settings } from "./place.js" */
/** @import { Candidate, List } from "./types.js" */

const pageSize = 200;

/** @param {Settings} settings */
export function gatewayView({ after }) {
  /** @type {Reading<List<Candidate>>} */
  const reading = read(withQuery("v1/endpoints", { limit: String(pageSize), after }));
  const title = "Endpoints";
  if (reading.failure?.kind === "missing") {
    return panel(title, "", empty("The gateway is off", "A ", h("code", {}, "[gateway]"), " table in the TOML file turns it on. Its model servers then appear here."));
  }
  if (!reading.data) return pending(reading);
  const { items, next } = reading.data;
  const pages = pager([["First", after !== undefined && addressOf("gateway")], ["Next", next !== "" && addressOf("gateway", { after: items.at(-1)?.id })]]);
  if (items.length === 0) return panel(title, pages, empty("There are no endpoints", "None is listed under ", h("code", {}, "[[gateway.endpoints]]"), ", or none has been found yet."));
  const metrics = [...new Set(items.flatMap((endpoint) => Object.keys(endpoint.metrics ?? {})))].sort();
  const ready = items.filter((endpoint) => !endpoint.cordoned).length;
  return panel(title, [`${number(ready)} of ${counted(items.length, "endpoint")} ready`, pages],
    table(title, ["Endpoint", "State", numberHeading("In flight"), ...metrics.map((name) => numberHeading(name)), "Models", "Labels"],
      items.map((endpoint) => h("tr", { key: endpoint.id },
        h("th", { scope: "row", class: "name" }, endpoint.id),
        cell(endpoint.cordoned ? badge("bad", "not ready") : badge("good", "ready")),
        numberCell(endpoint.members),
        metrics.map((name) => numberCell(lookUp(endpoint.metrics, name) ?? "–")),
        cell([...(endpoint.sets?.models ?? []), ...(endpoint.sets?.active_adapters ?? [])].join(", ")),
        cell(chips(endpoint.labels))))));
}
