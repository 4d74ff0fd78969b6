// A stored episode's timeline, and its plots of actions and uncertainty, on one axis of steps.
import { createElement, setSpan } from "./dom.js";
import { formatNumber } from "./format.js";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const ACTION_LINES = [
  { field: "base_action", style: "base", label: "base" },
  { field: "policy_action", style: "policy", label: "policy" },
  { field: "action", style: "executed", label: "executed" },
];

export function createTimeline({ drivers, hidden, step_count: stepCount }) {
  const createSpan = ({ start, end }, className) =>
    setSpan(createElement("i", { className }), start / stepCount, end / stepCount);
  return [...drivers.map((span) => createSpan(span, span.value)), ...hidden.map((span) => createSpan(span, "hidden-steps"))];
}

export function createPlots(episode) {
  const actionLines = ACTION_LINES.filter(({ field }) => episode[field].length);
  const plots = episode.action_names.map((name, index) =>
    createPlot(episode, name, actionLines.map((line) => ({ ...line, values: episode[line.field][index] }))));
  if (episode.uncertainty.some((value) => value != null)) {
    plots.unshift(createPlot(episode, "uncertainty", [{ style: "uncertainty", values: episode.uncertainty }]));
  }
  return plots;
}

function createSvgElement(tag, attributes) {
  const element = document.createElementNS(SVG_NAMESPACE, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function createPlot({ rows, step_count: stepCount }, name, lines) {
  const values = lines.flatMap((line) => line.values).filter((value) => value != null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const toY = (value) => (high > low ? (high - value) / (high - low) : 0.5);
  const svg = createSvgElement("svg", { viewBox: `0 -0.08 ${stepCount} 1.16`, preserveAspectRatio: "none" });
  for (const { style, values: lineValues } of lines) {
    const segments = lineValues.map((value, index) => {
      if (value == null) return "";
      const command = lineValues[index - 1] == null ? "M" : "L";
      return `${command}${rows[index] + 0.5} ${toY(value).toFixed(3)}`;
    });
    svg.append(createSvgElement("path", { class: style, d: segments.join("") }));
  }
  const legend = lines.filter(({ label }) => label).map(({ style, label }) => createElement("span", { className: style }, label));
  const range = createElement("small", {}, `${formatNumber(low)} to ${formatNumber(high)}`);
  return createElement("figure", {}, createElement("figcaption", {}, createElement("strong", {}, name), range, ...legend), svg);
}
