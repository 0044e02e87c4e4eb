"use strict";
// Names come from the model, so they reach the page only as text nodes and attribute values.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const kernels = new Map(report.kernels.map((kernel) => [kernel.name, kernel]));
const nodes = new Map(Object.entries(report.nodes).map(([place, node]) => {
  const [, name, number, type] = /^node (?:'(.*?)'|(\d+)) \(([\w.]+)\)/s.exec(place) ?? [];
  const label = name ?? (number ? `node ${number}` : place);
  return [place, { ...node, name: label, type: type ?? node.op }];
}));
const remarksAt = Map.groupBy(report.remarks, (remark) => remark.place);
const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);
const most = (items, amount) => items.reduce((top, item) => Math.max(top, amount(item)), 0);
const totalSeconds = sum(report.kernels, (kernel) => kernel.seconds);

const steps = report.steps.map((step, index) => {
  const kernel = step.kind === "kernel" ? kernels.get(step.name) : undefined;
  const lines = step.places.map((place) => nodes.get(place).text);
  const words = [step.name, ...step.places, ...lines].join("\n").toLowerCase();
  return { ...step, index, kernel, words, marks: [] };
});
const stepsOf = Map.groupBy(steps, (step) => step.kernel);
for (const step of steps) {
  step.seconds = step.kernel ? step.kernel.seconds / stepsOf.get(step.kernel).length : 0;
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const faint = (text) => html("span", { class: "faint" }, text);

function scaled(amount, base, units) {
  let power = 0;
  for (; amount >= 999.5 && power < units.length - 1; power++) amount /= base;
  return `${Number(amount.toPrecision(3))} ${units[power]}`;
}
const time = (seconds) => scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]);
const bytes = (count) => scaled(count, 1024, ["B", "KiB", "MiB", "GiB"]);
const flops = (count) => scaled(count, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const percent = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
const counted = (count, noun, plural = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
const shareOfTime = (seconds) => (totalSeconds ? seconds / totalSeconds : 0);

const bar = (share, kind = "") =>
  html("div", { class: `bar ${kind}` }, html("div", { style: `width: ${100 * share}%` }));

/** Ties an element to a step: it is lit while the step is selected. */
function marking(step, element) {
  step.marks.push(element);
  return element;
}
