// @ts-check
// Draws the page again whenever the address or the data changes.
//
// A view is a function from the settings in the address (place.js) to a description of elements (dom.js).
// It asks for its data while it runs (live.js). To add a view, write a view-NAME.js and list it below.

import { patch } from "./dom.js";
import { watchCursor, showCursor } from "./fleet-cursor.js";
import { frame } from "./frame.js";
import { watchInput } from "./input.js";
import { listen, outage, read, track } from "./live.js";
import { empty } from "./parts.js";
import { here } from "./place.js";
import { fleetView } from "./view-fleet.js";
import { gatewayView } from "./view-gateway.js";
import { pluginsView } from "./view-plugins.js";
import { queuesView } from "./view-queues.js";
import { requestView } from "./view-request.js";
import { searchView } from "./view-search.js";
import { tokenView } from "./view-token.js";

/** @import { Child } from "./dom.js" */
/** @import { Settings } from "./place.js" */
/** @typedef {{title: string, draw: (settings: Settings) => Child}} View */

/** @type {Map<string, View>} */
const views = new Map([
  ["fleet", { title: "Fleet", draw: fleetView }],
  ["queues", { title: "Queues", draw: queuesView }],
  ["plugins", { title: "Plugins", draw: pluginsView }],
  ["gateway", { title: "Gateway", draw: gatewayView }],
  ["request", { title: "Request", draw: requestView }],
  ["search", { title: "Search", draw: searchView }],
]);

/** @type {View} */
const unknownView = { title: "Not found", draw: () => empty("There is no such view", "Check the link, or choose a view above.") };

const page = /** @type {HTMLElement} */ (document.getElementById("page"));

function draw() {
  const place = here();
  const view = outage().failure?.kind === "token" ? { title: "Token", draw: tokenView } : (views.get(place.view) ?? unknownView);
  const focused = document.activeElement;
  track(() => {
    const content = view.draw(place.settings);
    patch(page, frame(place, view.title, content, read("v1/plugins")));
  });
  document.title = [place.settings.id ?? place.settings.candidate ?? place.settings.queue, view.title, "Berth"].filter(Boolean).join(" · ");
  showCursor();
  keepFocus(focused);
}

/**
 * If what had the focus is gone, the next Tab would start from the top of the page. So this gives the focus to the view.
 * @param {Element | null} before
 */
function keepFocus(before) {
  if (document.activeElement !== document.body) return;
  const token = document.getElementById("token");
  if (token) {
    token.focus();
  } else if (before && !before.isConnected) {
    document.querySelector("main")?.focus({ preventScroll: true });
  }
}

let drawnView = here().view;

function arrive() {
  const isNew = history.state === null; // on the way back or forward, the browser restores the scroll position itself
  history.replaceState("visited", "");
  draw();
  if (isNew && here().view !== drawnView) scrollTo(0, 0);
  drawnView = here().view;
}

let isDue = false;

/** Answers that come together are drawn together. */
function drawSoon() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    draw();
  });
}

listen(drawSoon);
addEventListener("popstate", arrive);
watchInput();
watchCursor();
arrive();

// The bar at the top grows with each alert. What sticks below it, or is scrolled into view, must keep clear of it.
new ResizeObserver(([{ contentRect }]) => document.documentElement.style.setProperty("--top", `${contentRect.height}px`))
  .observe(/** @type {Element} */ (page.firstElementChild));
