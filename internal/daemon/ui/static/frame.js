// @ts-check
// What is around every view: the navigation, the search box, and the alerts.

import { h } from "./dom.js";
import { counted, moment, sentence } from "./format.js";
import { outage } from "./live.js";
import { addressOf } from "./place.js";
import { hasToken } from "./token.js";

/** @import { Child, Tree } from "./dom.js" */
/** @import { Reading } from "./live.js" */
/** @import { Place } from "./place.js" */
/** @import { Plugins } from "./types.js" */

const tabs = [["fleet", "Fleet"], ["queues", "Queues"], ["plugins", "Plugins"], ["gateway", "Gateway"]];

/**
 * @param {Place} place
 * @param {string} title
 * @param {Child} content
 * @param {Reading<Plugins>} plugins
 * @returns {Tree[]}
 */
export function frame(place, title, content, plugins) {
  const { failure, since } = outage();
  const needsToken = failure?.kind === "token";
  const isStale = failure !== undefined && !needsToken;
  const [tone, connection] = needsToken ? ["plain", "Locked"] : isStale ? ["bad", "Stale"] : plugins.data ? ["good", "Live"] : ["plain", "Connecting"];
  return [
    h("div", { class: "top" },
      h("header", {},
        h("span", { class: "brand" }, h("img", { src: "ui/icon.svg", alt: "", width: 16, height: 16 }), "Berth"),
        h("nav", { "aria-label": "Views" },
          tabs.map(([view, text]) => h("a", { href: addressOf(view), "aria-current": view === place.view && "page" }, text))),
        h("form", { id: "search-form", role: "search" },
          h("input", {
            id: "search", type: "search", value: place.view === "search" ? (place.settings.q ?? "") : "", autocomplete: "off", spellcheck: "false",
            placeholder: "Search candidates, requests and queues", "aria-label": "Search candidates, requests and queues", "aria-keyshortcuts": "/",
          }),
          h("kbd", { "aria-hidden": "true" }, "/")),
        hasToken() && !needsToken && h("button", { id: "forget-token", type: "button" }, "Forget the token"),
        h("span", { id: "connection", role: "status" }, h("span", { class: `dot ${tone}` }), connection)),
      h("div", { id: "alerts", role: "alert" },
        isStale && alert("warning", failure.kind === "lost" ? "The daemon is lost." : "The daemon cannot answer.",
          sentence(failure.detail), since ? ` What you see is from ${moment(since)}.` : "", " This page keeps trying."),
        !needsToken && plugins.data && pluginAlerts(plugins.data))),
    h("main", { key: title, tabindex: -1, class: isStale && "stale" }, h("h1", { class: "unseen" }, title), content),
  ];
}

/** @param {Plugins} plugins */
function pluginAlerts({ items, rollback, last_reload: reload }) {
  const failing = items.filter((plugin) => plugin.health.failing);
  const details = h("a", { href: addressOf("plugins") }, "See the plugins");
  return [
    rollback && alert("bad", "A rollback is in force.",
      `${rollback.automatic ? "Berth" : "An operator"} went back from version ${rollback.from} to ${rollback.to} at ${moment(rollback.time)}. `,
      "The plugins on disk are not the ones that run. ", rollback.automatic && `Cause: ${rollback.cause}. `, details),
    reload && !reload.ok && alert("warning", "The last reload was refused.", "The earlier configuration still runs. ", details),
    failing.length > 0 && alert("warning", `${counted(failing.length, "plugin")} failing:`,
      `${failing.map(({ profile, name }) => `${profile}/${name}`).join(", ")}. `, details),
  ];
}

/**
 * @param {"warning" | "bad"} tone
 * @param {string} headline
 * @param {Child[]} text
 */
function alert(tone, headline, ...text) {
  return h("p", { key: headline, class: `alert ${tone}` }, h("strong", {}, headline), " ", ...text);
}
