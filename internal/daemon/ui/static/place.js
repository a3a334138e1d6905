// @ts-check
// A place is a view and its settings. It is kept in the URL's fragment, as in #fleet?group=rack&candidate=node-7.
// Browsers don't send a fragment to the server, so it works behind any proxy.

/** @typedef {Record<string, string | undefined>} Settings */
/** @typedef {{view: string, settings: Settings}} Place */

/** @returns {Place} */
export function here() {
  const [view, ...query] = location.hash.slice(1).split("?");
  return { view: view || "fleet", settings: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

/**
 * Adds a query to a path. It leaves out the settings that are undefined.
 * @param {string} path
 * @param {Settings} settings
 */
export function withQuery(path, settings) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(settings)) {
    if (value !== undefined) query.set(name, value);
  }
  return query.size > 0 ? `${path}?${query}` : path;
}

/**
 * Returns the address of a view.
 * @param {string} view
 * @param {Settings} [settings]
 */
export function addressOf(view, settings = {}) {
  return withQuery(`#${view}`, settings);
}

/**
 * Returns the address of the present view with some settings changed.
 * @param {Settings} changes
 */
export function addressWith(changes) {
  const { view, settings } = here();
  return addressOf(view, { ...settings, ...changes });
}

/**
 * Goes to an address, as a click on a link does.
 * @param {string} address
 * @param {{replace?: boolean}} [options] With replace, the back button skips the present place.
 */
export function go(address, { replace = false } = {}) {
  if (replace) {
    location.replace(address);
  } else {
    location.assign(address);
  }
}
