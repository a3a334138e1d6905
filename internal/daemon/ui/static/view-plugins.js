// @ts-check
// The plugins of each profile, and the last reload.

import { h } from "./dom.js";
import { age, bytes, latency, moment, number } from "./format.js";
import { read } from "./live.js";
import { badge, cell, empty, facts, numberCell, numberHeading, panel, pending, table } from "./parts.js";
import { rollouts } from "./plugins-rollouts.js";

/** @import { Reading } from "./live.js" */
/** @import { Latency, Plugin, Plugins, Reload } from "./types.js" */

export function pluginsView() {
  /** @type {Reading<Plugins>} */
  const reading = read("v1/plugins");
  if (!reading.data) return pending(reading);
  return [pluginTable(reading.data), h("div", { class: "stack" }, rollouts()), lastReload(reading.data.last_reload)];
}

/** @param {Plugins} answer */
function pluginTable({ items: plugins, version }) {
  if (plugins.length === 0) return panel("Plugins", "", empty("No plugin is loaded", "Requests go to any candidate with room. Add filters and scorers to a profile in the TOML file."));
  const headings = ["Profile", "Plugin", "Version", "Digest", "Health", numberHeading("Faults"), numberHeading("Memory"), "Hook",
    ...["Calls", "Mean", "Median", "99%"].map((text) => numberHeading(text))];
  return panel(["Plugins ", h("span", { class: "note" }, "version ", h("code", {}, version))], "Calls and times count from when a plugin of that name was first loaded.",
    table("Plugins", headings, plugins.flatMap((plugin, i) => pluginRows(plugin, plugin.profile !== plugins[i - 1]?.profile))));
}

/**
 * @param {Plugin} plugin
 * @param {boolean} beginsProfile
 */
function pluginRows({ profile, name, roles, canary_of: canaryOf, source, digest, sha256, memory_bytes: memory, manifest, health, latency: hooks = [] }, beginsProfile) {
  const key = JSON.stringify([profile, name]);
  /** @param {(hook: Latency) => string} text */
  const perHook = (text) => hooks.map((hook) => h("div", {}, text(hook)));
  /** @param {number | undefined} seconds */
  const atMost = (seconds) => (seconds === undefined ? "> 4 s" : `≤ ${latency(seconds)}`);
  const notes = [
    health.last_fault && `Last fault: ${health.last_fault}`,
    health.resting_until && `It is skipped until ${moment(health.resting_until)}.`,
    health.not_pure && `It is not as pure as it says, so it is not cached: ${health.not_pure}`,
  ].filter(Boolean);
  return [
    h("tr", { key },
      cell(h("strong", { class: beginsProfile ? "name" : "unseen" }, profile), beginsProfile && canaryOf && h("span", { class: "note" }, ` canary of ${canaryOf.join(", ")}`)),
      h("th", { scope: "row", title: manifest.description }, h("span", { class: "name" }, name), " ", h("span", { class: "note" }, roles.join(", "))),
      cell(manifest.version ?? "–"),
      h("td", { title: [source, digest, sha256].filter(Boolean).join("\n") }, sha256 ? h("code", {}, sha256.slice(0, 12)) : h("span", { class: "faint" }, "built in")),
      cell(health.failing ? badge("bad", "failing") : health.not_pure ? badge("warning", "not pure") : badge("good", "ok")),
      numberCell(health.faults), numberCell(memory ? bytes(memory) : "–"),
      cell(hooks.length > 0 ? perHook((hook) => hook.hook) : h("span", { class: "faint" }, "not called yet")),
      [
        perHook((hook) => number(hook.calls)), perHook((hook) => latency(hook.mean_seconds)),
        perHook((hook) => atMost(hook.median_at_most_seconds)), perHook((hook) => atMost(hook.p99_at_most_seconds)),
      ].map((lines) => h("td", { class: "number" }, lines))),
    ...notes.map((note, i) => h("tr", { key: `${key} ${i}`, class: "remark" }, cell(), h("td", { colspan: 11 }, note))),
  ];
}

/** @param {Reload | undefined} reload */
function lastReload(reload) {
  if (!reload) return panel("Last reload", "There has been none since the daemon started.");
  return panel("Last reload", reload.ok ? badge("good", "applied") : badge("bad", "refused"),
    h("div", { class: "inset" }, facts([
      ["When", `${moment(reload.time)}, ${age(reload.time)} ago`],
      ["Error", reload.error && h("pre", {}, reload.error)],
      ["New or changed", reload.ok && (reload.started?.join(", ") || "no plugin")],
      ["Needs a restart", reload.needs_restart?.join(", ")],
    ])));
}
