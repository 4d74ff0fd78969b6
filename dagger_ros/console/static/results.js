// Sends commands, and shows each one's acknowledgement, refusal or timeout.
import { events, sendMessage, state } from "./connection.js";
import { createButton, createElement, getElement, renderOnChange } from "./dom.js";
import { capitalize } from "./format.js";

const ANSWER_TIMEOUT_MS = 5000;
const DISPLAY_MS = 6000;
// A refusal, or a result that can be reversed, stays longer.
const EXTRA_DISPLAY_MS = 14000;
const MAX_DISPLAYED_COUNT = 3;

const answerTimers = new Map();
let displayedResults = [];
let lastResultNumber = null;

export function sendCommand(request) {
  const id = Math.random().toString(36).slice(2);
  if (!sendMessage({ ...request, id })) {
    showRefusal(`not connected: "${request.name}" was not sent`);
    return;
  }
  const message = `no answer to "${request.name}" yet; it may not have been executed`;
  answerTimers.set(id, setTimeout(() => showResult({ id, accepted: false, message }), ANSWER_TIMEOUT_MS));
}

export function showRefusal(message) {
  showResult({ accepted: false, message });
}

function showResult(result) {
  clearTimeout(answerTimers.get(result.id));
  answerTimers.delete(result.id);
  // Only a way back, or another robot's refusal of the same command, outlasts the next result.
  const isKept = (other) => other.restore || (other.robot && !other.accepted && other.id === result.id);
  displayedResults = [...displayedResults.filter(isKept), result].slice(-MAX_DISPLAYED_COUNT);
  setTimeout(() => {
    const staysLonger = !result.accepted || result.restore;
    setTimeout(() => removeResult(result), staysLonger ? EXTRA_DISPLAY_MS : 0);
  }, DISPLAY_MS);
  renderResults();
  if (result.accepted) events.dispatchEvent(new Event("accepted"));
}

function removeResult(result) {
  displayedResults = displayedResults.filter((other) => other !== result);
  renderResults();
}

function createResult(result) {
  const robot = result.robot && result.name !== "disarm" ? `${result.robot}: ` : "";
  const restoreSteps = () => {
    removeResult(result);
    sendCommand({ kind: "edit", name: "restore", ...result.restore });
  };
  return createElement(
    "div",
    { className: result.accepted ? "accepted" : "refused" },
    createElement("span", {}, robot + capitalize(result.message)),
    result.restore && createButton("Restore", restoreSteps),
    createButton("×", () => removeResult(result), { className: "dismiss", ariaLabel: "Dismiss" }),
  );
}

function renderResults() {
  renderOnChange(getElement("results"), displayedResults, () => displayedResults.map(createResult));
}

// Results from before the page was opened are not shown.
function updateResults() {
  if (!state.results) return;
  lastResultNumber ??= state.results.at(-1)?.number ?? 0;
  for (const result of state.results) {
    // The way back arrives once the hidden steps are stored.
    Object.assign(displayedResults.find(({ number }) => number === result.number) ?? {}, result);
    if (result.number > lastResultNumber) {
      lastResultNumber = result.number;
      showResult({ ...result });
    }
  }
  renderResults();
}

events.addEventListener("state", updateResults);
events.addEventListener("refusal", ({ detail }) => showResult(detail));
