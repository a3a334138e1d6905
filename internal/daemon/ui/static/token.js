// @ts-check
// The token lasts as long as the tab. It leaves the page only in the Authorization header of calls to the daemon.

// Two daemons may share an origin, under different path prefixes.
const storageKey = `berth token ${location.pathname}`;

let token = stored();

function stored() {
  try {
    return sessionStorage.getItem(storageKey) ?? "";
  } catch {
    return ""; // the browser forbids storage
  }
}

export function hasToken() {
  return token !== "";
}

/** @param {string} text An empty text forgets the token. */
export function setToken(text) {
  token = text.trim();
  try {
    if (token) {
      sessionStorage.setItem(storageKey, token);
    } else {
      sessionStorage.removeItem(storageKey);
    }
  } catch {
    // Without storage, the token lasts until the page is loaded again.
  }
}

/** @returns {Record<string, string>} */
export function authorization() {
  // A header is made of bytes, and fetch throws if it is given any other character.
  const bytes = Array.from(new TextEncoder().encode(token), (byte) => String.fromCharCode(byte)).join("");
  return token ? { Authorization: `Bearer ${bytes}` } : {};
}
