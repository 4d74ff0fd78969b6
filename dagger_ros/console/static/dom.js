// Builds and updates elements. Text only ever becomes text nodes, never markup.

const renderedKeys = new WeakMap();

export const getElement = (id) => document.getElementById(id);

// `properties` are assigned to the element. Children are nodes or text; null and false are omitted.
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child != null && child !== false));
  return element;
}

// The second click of a double click is ignored, since the button may have a new target by then.
export function onSingleClick(element, handle) {
  element.addEventListener("click", (event) => {
    if (event.detail <= 1) handle();
  });
  return element;
}

export function createButton(text, handle, properties = {}) {
  return onSingleClick(createElement("button", { type: "button", ...properties }, text), handle);
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Rebuilds only on a change: replacing a button between mousedown and mouseup would lose the click.
export function renderOnChange(element, data, createChildren) {
  const key = JSON.stringify(data);
  if (renderedKeys.get(element) === key) return;
  renderedKeys.set(element, key);
  element.replaceChildren(...createChildren().filter(Boolean));
}

// Each cell carries its column's heading, which the narrow layout shows beside it.
export function createTable(headings, rows) {
  for (const row of rows) {
    for (const [index, cell] of [...row.cells].entries()) cell.dataset.heading = headings[index];
  }
  const headingRow = createElement("tr", {}, ...headings.map((text) => createElement("th", {}, text)));
  return createElement("table", {}, createElement("thead", {}, headingRow), createElement("tbody", {}, ...rows));
}

export function createRow(cells, properties = {}) {
  return createElement("tr", properties, ...cells.map((content) => createElement("td", {}, ...[content].flat())));
}

// Positions an element between two fractions of its parent's width.
export function setSpan(element, start, end) {
  element.style.left = `${100 * start}%`;
  element.style.width = `${100 * (end - start)}%`;
  return element;
}
