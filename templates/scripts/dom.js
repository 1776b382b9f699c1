// Helpers that query, create and reorder DOM elements, and format their text.

/** Return the first descendant of `root` that matches `selector`, or null. */
export const findElement = (selector, root = document) => root.querySelector(selector);

/** Return an array of the descendants of `root` that match `selector`. */
export const findElements = (selector, root = document) => [...root.querySelectorAll(selector)];

/** Create an element with `properties` and `children`. A string child becomes a text node, never markup. */
export function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/** Make `children` the children of `parent`, moving only those out of order, to preserve focus and scroll position. */
export function reconcileChildren(parent, children) {
  const retainedChildren = new Set(children);
  for (const child of [...parent.children]) {
    if (!retainedChildren.has(child)) child.remove();
  }
  let cursor = parent.firstElementChild;
  for (const child of children) {
    if (child === cursor) cursor = cursor.nextElementSibling;
    else parent.insertBefore(child, cursor);
  }
}

/** Return `count` followed by the singular or plural of `noun`, such as "1 job" or "1,200 jobs". */
export const formatCount = (count, noun) => `${count.toLocaleString("en-GB")} ${noun}${count === 1 ? "" : "s"}`;

/** Return the trimmed value of `field`, without unpaired surrogates, which would make the marks file invalid JSON. */
export const readFieldText = (field) => field.value.trim().replace(/\p{Surrogate}/gu, "\ufffd");
