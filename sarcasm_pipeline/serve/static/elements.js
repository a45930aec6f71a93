// Users' words go in as text nodes, never as markup.

export const $ = id => document.getElementById(id);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// The element's parent holds its heading, and is hidden with it when there is nothing to show.
export function fill(id, children) {
  $(id).replaceChildren(...children);
  $(id).parentElement.hidden = !children.length;
}
