// Elements are built, never parsed, so a page's text or a route's name can only be text.

export const byId = (id) => document.getElementById(id);

export const html = (tag, ...rest) => filled(document.createElement(tag), ...rest);

export const svg = (tag, ...rest) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

function filled(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** The class that gives the nth of some things its colour. */
export const tint = (index) => `tint${index % 6}`;

export const legendEntry = (index, label) => html("li", { class: tint(index) }, label);

export const number = (value) => (value == null ? "–" : value.toFixed(value && value < 10 ? 1 : 0));

export const percent = (share) => (share == null ? "–" : `${number(100 * share)}%`);
