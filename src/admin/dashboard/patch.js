// Updates the page in place, so that scroll, focus, selection and typed text outlive a poll.

import { present } from "./dom.js";

const HANDLERS = [
  "onblur",
  "onchange",
  "onclick",
  "onfocus",
  "oninput",
  "onkeydown",
  "onpointerdown",
  "onpointerleave",
  "onpointermove",
  "onsubmit",
];

/** Makes the children of `parent` look like `fresh`. A `data-key` follows an element when it moves. */
export function patch(parent, fresh) {
  const spare = new Map();
  for (const child of parent.childNodes) {
    const key = keyOf(child);
    if (!spare.has(key)) spare.set(key, []);
    spare.get(key).push(child);
  }
  const wanted = present(fresh).map((model) => {
    const live = spare.get(keyOf(model))?.shift();
    return live ? update(live, model) : model;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  arrange(parent, wanted);
}

function keyOf(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}

function update(live, model) {
  if (live instanceof Text) {
    if (live.data !== model.data) live.data = model.data;
    return live;
  }
  for (const name of live.getAttributeNames()) {
    if (!model.hasAttribute(name)) live.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (live.getAttribute(name) !== value) live.setAttribute(name, value);
  }
  for (const name of HANDLERS) live[name] = model[name];
  if (live.matches("input, select") && live === document.activeElement) return live;
  const { value } = model;
  patch(live, [...model.childNodes]);
  if (live.matches("input, select")) live.value = value;
  return live;
}

/** Moving an element drops its focus and selection, so the others move around the one in use. */
function arrange(parent, wanted) {
  const inUse = (node) => node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
  let next = parent.firstChild;
  const isAhead = (node) => next?.compareDocumentPosition(node) === Node.DOCUMENT_POSITION_FOLLOWING;
  for (const node of wanted) {
    if (node === next || (inUse(node) && isAhead(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
