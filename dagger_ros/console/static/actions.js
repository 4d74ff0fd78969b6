// Each value of the action: its keys, and what the base, the policy and the operator command.
import { isBlind, state } from "./connection.js";
import { createElement, createRow, createTable, getElement, renderOnChange, setSpan, setText } from "./dom.js";
import { formatNumber } from "./format.js";
import { getActionKeys } from "./input.js";

const SOURCES = [
  { field: "base_action", heading: "Base", style: "base" },
  { field: "policy_action", heading: "Policy", style: "policy" },
  { field: "operator_action", heading: "Operator", style: "expert" },
];

export function renderActions() {
  const { actions, has_base: hasBase } = state.setup;
  const sources = SOURCES.slice(isBlind() ? 2 : Number(!hasBase));
  const container = getElement("actions");
  renderOnChange(container, [actions, sources, state.task.directions], () => [createActionTable(actions, sources)]);
  const isCurrent = state.running_episode && !state.reason;
  for (const [index, row] of container.querySelectorAll("tbody tr").entries()) {
    for (const [column, bar] of row.querySelectorAll(".bar").entries()) {
      renderBar(bar, isCurrent ? state[sources[column].field]?.[index] : null, actions[index]);
    }
  }
  const corrector = getElement("corrector");
  corrector.hidden = !(isCurrent && state.base_action);
  corrector.className = `badge ${state.is_overriding ? "overriding" : ""}`;
  setText(corrector, state.is_overriding ? "The corrector overrides the base" : "The base drives uncorrected");
}

function createActionTable(actions, sources) {
  const rows = actions.map((action, index) => {
    const directions = state.task.directions[index] ?? action.directions ?? ["+", "−"];
    return createRow([action.name, createKeyHelp(action, directions), ...sources.map(createBar)]);
  });
  return createTable(["Action", "Keys", ...sources.map(({ heading }) => heading)], rows);
}

function createKeyHelp(action, directions) {
  const gamepadText = [action.axis, action.plus, action.minus].filter(Boolean).join(", ").replaceAll("_", " ")
    .replace("left trigger, right trigger", "triggers");
  if (!gamepadText) return createElement("span", { className: "muted" }, "none");
  const keys = getActionKeys(action).map((key, index) =>
    key && createElement("span", { className: "key" }, createElement("kbd", {}, key), ` ${directions[index]} `));
  return [...keys, createElement("small", { className: "gamepad" }, `gamepad: ${gamepadText}`)];
}

function createBar({ style }) {
  const track = createElement("span", { className: "track" }, createElement("i", { className: style }));
  return createElement("span", { className: "bar" }, track, createElement("output"));
}

// The bar extends from zero, or from the nearer limit, to the value.
function renderBar(bar, value, { low, high }) {
  const toFraction = (number) => Math.min(1, Math.max(0, (number - low) / (high - low)));
  const ends = [toFraction(0), toFraction(value ?? 0)].sort((first, second) => first - second);
  setSpan(bar.querySelector("i"), ...ends).hidden = value == null;
  setText(bar.querySelector("output"), formatNumber(value));
}
