// @ts-check
// Asks for a token. It takes the place of the view that the address names, which appears once the token is right.

import { h } from "./dom.js";
import { hasToken } from "./token.js";

export function tokenView() {
  return h("form", { class: "panel token" },
    h("h2", {}, "This daemon needs a token"),
    h("p", { class: "note" }, "One that may only read is enough. It is kept until you close this tab."),
    h("label", { for: "token" }, "Token"),
    // The field has no name, so no form submission could ever put it into a URL.
    h("input", { id: "token", type: "password", required: true, autocomplete: "off", "aria-invalid": hasToken(), "aria-describedby": "token-error" }),
    h("p", { id: "token-error", role: "alert" }, hasToken() && "The daemon refused that token. Check that it is whole, and enter it again."),
    h("button", { type: "submit" }, "Open"));
}
