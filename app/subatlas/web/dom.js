// DOM helpers. Strings become text nodes, so a subreddit name is never parsed as HTML.

/** Return the element whose id is `id`, or null. */
export function getElement(id) {
  return document.getElementById(id);
}

/**
 * Create an element.
 * @param {string} tagName
 * @param {object} [attributes] A function value is set as an event handler property, such as
 *   `onclick`. An attribute whose value is `false` is omitted.
 * @param {...*} children Nodes, strings, or arrays of them. Falsy children are omitted, so a
 *   caller can write `condition && child`.
 */
export function createElement(tagName, attributes = {}, ...children) {
  const element = document.createElement(tagName);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

/**
 * Replace the children of `parent` with `children`. If that removes the focused element, focus the
 * new element with the same id, or else the result panel.
 */
export function replaceChildrenKeepingFocus(parent, children) {
  const previouslyFocused = document.activeElement;
  parent.replaceChildren(...children);
  if (previouslyFocused.isConnected) return;
  const replacement = previouslyFocused.id ? getElement(previouslyFocused.id) : null;
  const focusTarget = replacement ?? getElement("result-panel");
  focusTarget.focus({ preventScroll: true });
  if (focusTarget.type === "text") {
    const endIndex = focusTarget.value.length;
    focusTarget.setSelectionRange(endIndex, endIndex);
  }
}
