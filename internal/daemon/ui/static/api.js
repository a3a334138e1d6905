// @ts-check
// Calls the daemon. The page only ever uses GET.

import { authorization } from "./token.js";

const timeoutSeconds = 12; // a little more than the default decision_timeout, which bounds the slowest call

/**
 * Why a call gave no data:
 * - "lost": no answer came from the daemon.
 * - "busy": the daemon cannot answer at the moment.
 * - "token": it wants a token, or another one.
 * - "missing": it doesn't have what was asked for.
 * - "refused": any other error.
 * @typedef {{kind: "lost" | "busy" | "token" | "missing" | "refused", detail: string}} Failure
 */

/**
 * @param {string} path Relative to the page, so that a reverse proxy's path prefix is kept.
 * @param {AbortSignal} signal
 * @returns {Promise<{data: unknown, failure?: undefined} | {failure: Failure}>}
 */
export async function get(path, signal) {
  const timeout = AbortSignal.timeout(timeoutSeconds * 1000);
  try {
    const response = await fetch(path, { headers: authorization(), cache: "no-store", signal: AbortSignal.any([signal, timeout]) });
    return response.ok ? { data: await response.json() } : { failure: await failureOf(response) };
  } catch {
    return { failure: { kind: "lost", detail: timeout.aborted ? `It gave no answer in ${timeoutSeconds} seconds.` : "It cannot be reached." } };
  }
}

/**
 * @param {Response} response
 * @returns {Promise<Failure>}
 */
async function failureOf(response) {
  const { status } = response;
  if (response.headers.get("Content-Type") !== "application/problem+json") {
    return { kind: "lost", detail: `A proxy answered in its place, with the status ${status}.` };
  }
  /** @type {{detail: string}} */
  const { detail } = await response.json();
  if (status === 401) return { kind: "token", detail };
  if (status === 429 || status === 503) return { kind: "busy", detail };
  return { kind: status === 404 ? "missing" : "refused", detail };
}

/**
 * Returns the path of one item of a collection, such as v1/requests/job%2F1.
 * @param {string} collection
 * @param {string} id
 */
export function pathOf(collection, id) {
  return `v1/${collection}/${encodeURIComponent(id)}`;
}
