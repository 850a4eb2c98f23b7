// Element construction, number formats and API requests. Strings become text nodes, never HTML.

export const $ = (id) => document.getElementById(id);

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const formatCompact = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
}).format;

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const formatSigned = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;

export async function requestJson(endpoint, request) {
  const options = request && { method: "POST", body: JSON.stringify(request) };
  const response = await fetch(`/api/${endpoint}`, options).catch(() => {
    throw new Error("The server does not respond.");
  });
  const body = await response.json().catch(() => ({ error: response.statusText }));
  if (body.error) throw new Error(body.error);
  return body;
}
