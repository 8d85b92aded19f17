// Builds elements. Strings become text nodes, so a user's text is never read as markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== null && value !== undefined) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

export const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const icon = (name) => svg("svg", { "aria-hidden": true }, svg("use", { href: `icons.svg#${name}` }));

export const link = (id, text, onclick) => html("button", { id, class: "link", onclick }, text);

/** Returns the terms and descriptions of a list of facts, given by name. Empty ones are left out. */
export const factList = (facts) =>
  Object.entries(facts).map(
    ([name, fact]) => present([fact]).length > 0 && [html("dt", {}, name), html("dd", {}, fact)],
  );

export const spinner = () => html("span", { class: "spinner" });

/** Replaces a node's children. The keyboard's focus stays on the child with the same id, if there still is one. */
export function fill(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement.id;
  node.replaceChildren(...present(children));
  if (focused) byId(focused)?.focus({ preventScroll: true });
}
