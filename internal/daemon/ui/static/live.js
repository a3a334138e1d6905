// @ts-check
// Keeps data fresh. A view calls read() while it is drawn, and that path is then polled until a drawing no longer reads it.
// So the page fetches only what it shows.

import { get } from "./api.js";

/** After a call, a source rests this many times as long as the call took. A large fleet or a busy daemon is thus asked less often. */
const restFactor = 50;
const longestRestMs = 15_000;
const retryMs = 1000;
/** How many sources keep their last answer after they have left the page, so that the back button shows it at once. */
const remembered = 12;

/** @typedef {import("./api.js").Failure} Failure */

/**
 * @template T
 * @typedef {{data?: T, failure?: Failure}} Reading Both are undefined until the first answer.
 */

/**
 * @typedef {object} Source
 * @property {string} path
 * @property {number} everyMs The shortest rest.
 * @property {unknown} [data]
 * @property {Date} [received] When the data came.
 * @property {Failure} [failure] That of the latest call.
 * @property {AbortController} [polling] Set while the source is polled.
 */

/** By path, with the one that was read longest ago first. @type {Map<string, Source>} */
const sources = new Map();
/** Those that the latest drawing read. @type {Set<Source>} */
let wanted = new Set();
/** Set from a refusal of the token until reset(). Nothing is polled meanwhile. @type {Failure | undefined} */
let tokenFailure;
let onChange = () => {};

/** @param {() => void} listener Called whenever there is something new to draw. */
export function listen(listener) {
  onChange = listener;
  document.addEventListener("visibilitychange", startAndStop);
}

/**
 * @template T
 * @param {string} path
 * @param {number} [everyMs]
 * @returns {Reading<T>}
 */
export function read(path, everyMs = 2000) {
  const source = sources.get(path) ?? { path, everyMs };
  sources.delete(path);
  sources.set(path, source);
  wanted.add(source);
  return { data: /** @type {T | undefined} */ (source.data), failure: source.failure };
}

/**
 * Runs a drawing, and from then on polls what it has read.
 * @param {() => void} draw
 */
export function track(draw) {
  wanted = new Set();
  draw();
  startAndStop();
  for (const path of [...sources.keys()].slice(0, -(wanted.size + remembered))) sources.delete(path);
}

/**
 * Says what keeps the data that was read so far from being live, if anything does, and how old the oldest of it is.
 * @returns {{failure?: Failure, since?: Date}}
 */
export function outage() {
  const failing = [...wanted].filter((source) => isOutage(source.failure));
  const times = failing.flatMap((source) => source.received?.getTime() ?? []);
  return { failure: tokenFailure ?? failing[0]?.failure, since: times.length > 0 ? new Date(Math.min(...times)) : undefined };
}

/** Forgets all data, and asks again. It is for when the token has changed. */
export function reset() {
  for (const source of sources.values()) stop(source);
  sources.clear();
  tokenFailure = undefined;
  onChange();
}

/** @param {Failure | undefined} failure */
export function isOutage(failure) {
  return failure?.kind === "lost" || failure?.kind === "busy";
}

function startAndStop() {
  for (const source of sources.values()) {
    if (!wanted.has(source) || document.hidden || tokenFailure) {
      stop(source);
    } else if (!source.polling) {
      source.polling = new AbortController();
      void poll(source, source.polling.signal);
    }
  }
}

/** @param {Source} source */
function stop(source) {
  source.polling?.abort();
  source.polling = undefined;
  if (!wanted.has(source)) source.failure = undefined; // it may be long over by the time that the source is read again
}

/**
 * @param {Source} source
 * @param {AbortSignal} signal
 */
async function poll(source, signal) {
  let earlierMs = 0;
  while (!signal.aborted) {
    const began = performance.now();
    const answer = await get(source.path, signal);
    if (signal.aborted) return;
    const tookMs = performance.now() - began;
    // The quicker of the last two calls counts, so that one slow call doesn't hold up the page.
    const restMs = Math.min(longestRestMs, Math.max(source.everyMs, restFactor * Math.min(tookMs, earlierMs)));
    earlierMs = tookMs;
    source.failure = answer.failure;
    if (!answer.failure) {
      source.data = answer.data;
      source.received = new Date();
    } else if (answer.failure.kind === "token") {
      tokenFailure = answer.failure;
    } else if (!isOutage(answer.failure)) {
      source.data = undefined;
    }
    onChange();
    await new Promise((resolve) => setTimeout(resolve, answer.failure?.kind === "lost" ? retryMs : restMs));
  }
}
