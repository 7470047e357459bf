// Asks for the admin token, and forgets it.

import { forgetToken, keepToken } from "./api.js";
import { h } from "./dom.js";
import { reload } from "./route.js";

/** Kept here so that a redraw does not empty the field once it has lost the focus. */
let typed = "";

/** Loading the page anew also drops all that the token was shown. */
export function signOut() {
  forgetToken();
  location.reload();
}

export function tokenPrompt(wasRefused) {
  const oninput = (event) => {
    typed = event.target.value;
  };
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(typed.trim());
    event.target.querySelector("[type=password]").focus();
    reload();
  };
  // A header cannot carry other characters.
  const field = h("input", {
    type: "password",
    autocomplete: "current-password",
    required: true,
    pattern: "[ -~]+",
    value: typed,
    oninput,
  });
  return h(
    "form.card.token",
    { onsubmit },
    h("h1", "This gate needs its token"),
    h(
      "p",
      "It is in the file that ",
      h("code", "proxy.admin_token_file"),
      " or one of the ",
      h("code", "[[tokens]]"),
      " names. This tab keeps it until you sign out or close it.",
    ),
    // Password managers file a secret under a user name.
    h("input", { hidden: true, autocomplete: "username", value: "offergate" }),
    h("label", "Admin token", field),
    h("button.primary", "Sign in"),
    wasRefused && h("p.error", { role: "alert" }, "The gate refused that token."),
  );
}
