// @ts-check
// Turns what the user types and chooses into a change of address. Links need nothing of this.

import { reset } from "./live.js";
import { addressOf, addressWith, go, here } from "./place.js";
import { setToken } from "./token.js";

/** How long typing must pause before the daemon is asked. */
const pauseMs = 200;
let typing = 0;

export function watchInput() {
  document.addEventListener("input", ({ target }) => {
    if (target instanceof HTMLSelectElement) {
      go(addressWith({ [target.name]: target.value }));
    } else if (target instanceof HTMLInputElement && target.type === "search") {
      clearTimeout(typing);
      typing = setTimeout(() => applyText(target), pauseMs);
    }
  });
  addEventListener("popstate", () => clearTimeout(typing));
  document.addEventListener("submit", onSubmit);
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.id === "forget-token") useToken("");
  });
}

/**
 * One run of typing makes one entry in the history.
 * @param {HTMLInputElement} input
 */
function applyText(input) {
  const { view, settings } = here();
  if (input.id === "search") {
    go(addressOf("search", { q: input.value }), { replace: view === "search" });
  } else {
    go(addressWith({ [input.name]: input.value || undefined }), { replace: input.name in settings });
  }
}

/** @param {SubmitEvent} event */
function onSubmit(event) {
  event.preventDefault();
  const input = /** @type {HTMLInputElement} */ (/** @type {HTMLFormElement} */ (event.target).querySelector("input"));
  if (input.id === "token") {
    useToken(input.value);
    input.value = "";
  } else {
    applyText(input);
    document.querySelector("main")?.focus({ preventScroll: true }); // the next Tab goes to the first result
  }
}

/** @param {string} token */
function useToken(token) {
  setToken(token);
  reset();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));
    search.focus();
    search.select();
  } else if (event.key === "Escape" && here().settings.candidate !== undefined) {
    document.getElementById("map")?.focus({ preventScroll: true });
    go(addressWith({ candidate: undefined }));
  }
}
