// Builds elements. Text only ever becomes text nodes, since frameworks choose much of it.

function fill(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on") || name === "value") element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** Flattens nested lists, and drops what a condition left out. */
export function present(children) {
  return [children].flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}

/** `h("td.number", { title }, "4")`. The properties may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  const element = fill(document.createElement(tag), properties, rest);
  element.classList.add(...classes);
  return element;
}

export function svg(tag, properties, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
}
