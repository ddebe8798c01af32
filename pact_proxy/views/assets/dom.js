"use strict";
// Every page is built through `element`, which makes strings text nodes. Nothing parses markup.

const byId = (id) => document.getElementById(id);

function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function shape(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child !== false && child != null) node.append(child);
  return node;
}

const emptyState = (...content) => element("p", { class: "empty" }, ...content);
const note = (...content) => element("p", { class: "note" }, ...content);

const numberFormat = (options) => new Intl.NumberFormat("en", options).format;
const whole = numberFormat({ maximumFractionDigits: 0, signDisplay: "negative" });
const brief = numberFormat({ notation: "compact", maximumSignificantDigits: 3 });
const percent = numberFormat({
  style: "percent",
  minimumFractionDigits: 1,
  signDisplay: "negative",
});
