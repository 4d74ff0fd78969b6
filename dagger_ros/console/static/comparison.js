// A comparison's progress on the live page, and the results of comparisons.
import { mayEdit, state } from "./connection.js";
import { createButton, createElement, getElement, renderOnChange, setSpan } from "./dom.js";
import { capitalize, formatCount, formatModel, formatSuccessRate } from "./format.js";
import { sendCommand } from "./results.js";

export function renderComparison() {
  const { comparison } = state;
  const container = getElement("comparison");
  container.hidden = !(comparison?.is_running || comparison?.result);
  if (container.hidden) return;
  renderOnChange(container, [comparison, mayEdit()], () =>
    (comparison.result ? createComparisonResult(comparison.result) : createProgress(comparison)));
}

export function createComparisonResult({ number, episodes, planned_episodes: plannedEpisodes, scores, winner, verdict }) {
  const title = plannedEpisodes == null ? "Tally" : `Comparison ${number}`;
  const pinWinner = () => sendCommand({ kind: "model", name: "pin", target: winner });
  return [
    createElement("h2", {}, `${title}: ${formatCount(episodes, "episode")}`),
    ...scores.map(createScore),
    createElement("p", { className: "verdict" }, capitalize(verdict)),
    winner != null && createButton(`Pin ${formatModel(winner)}`, pinWinner, { className: "primary", disabled: !mayEdit() }),
  ];
}

function createProgress({ names, episodes, planned_episodes: plannedEpisodes }) {
  const stopComparison = () => sendCommand({ kind: "comparison", name: "stop_comparison" });
  return [
    createElement("h2", {}, `Blind comparison of ${names.join(", ")}`),
    createElement("p", {}, `${episodes} of at most ${plannedEpisodes} episodes are done.`),
    createElement("progress", { value: episodes / plannedEpisodes, ariaLabel: "Comparison" }),
    createElement("p", { className: "muted" }, "Mark each episode's outcome. A takeover counts as a failure, and a discarded episode is repeated."),
    createButton("End it and show the result", stopComparison, { disabled: !mayEdit() }),
  ];
}

// The bar spans the interval of the success rate, and the mark is the rate itself.
function createScore({ name, success }) {
  const marks = success
    ? [setSpan(createElement("b"), success.low, success.high), setSpan(createElement("i"), success.rate, success.rate)]
    : [];
  return createElement(
    "div",
    { className: "score" },
    createElement("strong", {}, name),
    createElement("span", {}, formatSuccessRate(success)),
    createElement("span", { className: "track" }, ...marks),
  );
}
