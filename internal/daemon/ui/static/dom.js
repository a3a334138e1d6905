// @ts-check
// Views describe what they want with h(), and patch() changes the document to match. It keeps every element
// that it can, so focus, selected text and scrolling survive an update. A string always becomes a text node.

/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */
/** @typedef {{tag: string, attributes: Attributes, children: Content[]}} Tree */
/** @typedef {Tree | string} Content */
/** @typedef {Content | false | undefined} Optional */
/** @typedef {Optional | Optional[]} Child */

/**
 * Describes an element. An attribute or a child that is false or undefined is left out. Three kinds of attribute are special:
 * "key" tells an element from its siblings, "value" is that of a form control, and "--name" is a CSS variable.
 * @param {string} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 * @returns {Tree}
 */
export function h(tag, attributes = {}, ...children) {
  return { tag, attributes, children: children.flat().filter((child) => child !== false && child !== undefined) };
}

/** What each node shows now. @type {WeakMap<Node, Content>} */
const shown = new WeakMap();

/**
 * Makes the children of an element match their descriptions.
 * @param {Element} parent
 * @param {Content[]} children
 */
export function patch(parent, children) {
  const present = [...parent.childNodes];
  const presentKeys = keysOf(present.map((node) => shown.get(node) ?? ""));
  const unused = new Map(present.map((node, i) => [presentKeys[i], node]));
  const nodes = keysOf(children).map((key, i) => {
    const child = children[i];
    const node = unused.get(key) ?? (typeof child === "string" ? new Text() : document.createElement(child.tag));
    unused.delete(key);
    update(node, child);
    return node;
  });
  for (const node of unused.values()) node.remove();
  arrange(parent, nodes);
}

/**
 * Gives siblings distinct keys. Those without a key of their own are told apart by their tag and class, and then by their order.
 * @param {Content[]} siblings
 */
function keysOf(siblings) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  return siblings.map((content) => {
    const kind = typeof content === "string" ? "" : `${content.tag} ${content.attributes.key ?? content.attributes.class}`;
    const count = counts.get(kind) ?? 0;
    counts.set(kind, count + 1);
    return `${count} ${kind}`;
  });
}

/**
 * Puts nodes in order. Moving the node that has the focus would take the focus away, so the others move around it.
 * @param {Element} parent
 * @param {ChildNode[]} nodes
 */
function arrange(parent, nodes) {
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || (node.parentNode && node.contains(document.activeElement))) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

/**
 * @param {ChildNode} node
 * @param {Content} content
 */
function update(node, content) {
  const before = shown.get(node);
  if (before === content) return; // a view that returns the same tree again skips all the work below
  shown.set(node, content);
  if (typeof content === "string") {
    node.nodeValue = content;
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  if (content.children.length > 0 || element.firstChild) patch(element, content.children); // first, because a select's value needs its options
  const old = typeof before === "object" ? before.attributes : {};
  for (const name in old) {
    if (!(name in content.attributes)) setAttribute(element, name, undefined);
  }
  for (const name in content.attributes) {
    if (content.attributes[name] !== old[name]) setAttribute(element, name, content.attributes[name]);
  }
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {Attributes[string]} value
 */
function setAttribute(element, name, value) {
  if (name === "key") return;
  if (name.startsWith("--")) {
    element.style.setProperty(name, String(value ?? ""));
  } else if (name === "value" && (element instanceof HTMLInputElement || element instanceof HTMLSelectElement)) {
    element.value = String(value ?? "");
  } else if (value === undefined || value === false) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, String(value));
  }
}
