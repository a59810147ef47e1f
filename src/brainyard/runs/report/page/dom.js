// Building elements and writing numbers. Text only ever becomes text nodes.
"use strict";

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function h(tag, attributes, ...children) {
  return build(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Redraws only when `data` has changed, so that focus and open sections survive a poll.
function fillIfChanged(element, data, draw) {
  const text = JSON.stringify(data);
  if (element.drawnFrom !== text) fill(element, draw());
  element.drawnFrom = text;
}

function card(title, ...children) {
  return h("section", { class: "card" }, title && h("h3", null, title), children);
}

function table(head, rows) {
  const line = (cells, tag) => h("tr", null, cells.map((cell) => h(tag, null, cell)));
  return h("div", { class: "table" }, h("table", null, head && line(head, "th"), rows.map((row) => line(row, "td"))));
}

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const PRECISE = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

function number(value) {
  if (value == null) return "–";
  if (Math.abs(value) >= 1e5) return COMPACT.format(value);
  return value && Math.abs(value) < 1e-3 ? Number(value.toPrecision(2)).toExponential() : PRECISE.format(value);
}

// An axis' labels, each with as many digits as it takes to be exact.
function axisLabels(ticks, leastCompact) {
  const slack = Math.abs(ticks[1] - ticks[0] || ticks[0]) / 1000;
  let digits = 1;
  while (digits < 17 && ticks.some((tick) => Math.abs(tick.toPrecision(digits) - tick) > slack)) digits++;
  const largest = Math.max(...ticks.map(Math.abs));
  if (largest < 1e-3) return ticks.map((tick) => (tick ? Number(tick.toPrecision(digits)).toExponential() : "0"));
  const notation = largest >= leastCompact && digits <= 4 ? "compact" : "standard";
  return ticks.map(new Intl.NumberFormat("en", { notation, maximumSignificantDigits: digits, signDisplay: "negative" }).format);
}

function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 100) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 6000 ? `${(seconds / 60).toFixed(0)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
