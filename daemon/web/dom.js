// Small helpers over the DOM. Text only ever goes in as text.

/**
 * The element with this id, checked to be of the given class.
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no ${kind.name} #${id}`);
  return element;
}

/** @param {string} id */
export function byId(id) {
  return find(id, HTMLElement);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Leaves unchanged text alone, so that it stays selected and screen readers do not repeat it.
 * @param {HTMLElement | string} target An element or its id.
 * @param {string} text
 */
export function setText(target, text) {
  const element = typeof target === "string" ? byId(target) : target;
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Gives `parent` exactly `length` children, keeping those that it has.
 * @param {HTMLElement} parent
 * @param {number} length
 * @param {(index: number) => HTMLElement} create
 */
export function children(parent, length, create) {
  while (parent.children.length > length) parent.lastElementChild?.remove();
  while (parent.children.length < length) parent.append(create(parent.children.length));
  return /** @type {HTMLElement[]} */ ([...parent.children]);
}

/**
 * Fills a table body with rows of text, the first cell of each as its heading.
 * @param {string} id
 * @param {string[][]} rows
 */
export function setRows(id, rows) {
  return children(byId(id), rows.length, () => make("tr")).map((row, index) => {
    const cells = children(row, rows[index].length, (at) => (at ? make("td") : make("th", { scope: "row" })));
    cells.forEach((cell, at) => setText(cell, rows[index][at]));
    return row;
  });
}

/**
 * Fills a list with items of text.
 * @param {string} id
 * @param {string[]} texts
 */
export function setItems(id, texts) {
  children(byId(id), texts.length, () => make("li")).forEach((item, at) => setText(item, texts[at]));
}

/**
 * Shows a badge for each word that holds.
 * @param {string} id
 * @param {Record<string, boolean>} words
 */
export function setBadges(id, words) {
  const shown = Object.keys(words).filter((word) => words[word]);
  const badges = children(byId(id), shown.length, () => make("span", { className: "badge bad" }));
  badges.forEach((badge, at) => setText(badge, shown[at]));
}

/** The colour that the style sheet now gives to `--name`. @param {string} name */
export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}
