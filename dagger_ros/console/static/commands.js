// The live page's buttons and their shortcuts. Each shows its target, and sends that target.
import { hasControl, isBlind, mayEdit, sendMessage, state } from "./connection.js";
import { createButton, createElement, getElement, onSingleClick, renderOnChange, setText } from "./dom.js";
import { formatCount, formatModel } from "./format.js";
import { releaseControl } from "./input.js";
import { sendCommand } from "./results.js";

const SHORTCUTS = {
  Escape: "disarm", Enter: "arm", Digit1: "success", Digit2: "failure", Digit3: "discard", Digit4: "undo", KeyH: "home",
};
const CONTROL_LABELS = { none: "Take the controls", self: "Leave the controls", other: "Someone else drives" };
const URGENT_STATUSES = ["stopped", "needs you"];
const EPISODE_COMMANDS = ["success", "failure", "discard"];

const getButton = (name) => document.querySelector(`[data-command=${name}]`);

export function renderCommands() {
  const { target, takeover, setup } = state;
  getElement("commands").hidden = Boolean(state.finished);
  getElement("seat").disabled = !mayEdit();
  setText(getElement("seat"), CONTROL_LABELS[state.control_owner]);
  getButton("arm").disabled = !hasControl() || state.state === "armed";
  getButton("home").disabled = !hasControl();
  getButton("home").hidden = !setup.has_home;
  for (const name of EPISODE_COMMANDS) {
    renderTarget(getButton(name), target && `${target.ending ? "last" : "this"} episode (${target.episode})`, hasControl());
  }
  getButton("discard").hidden = setup.is_deployment && !state.comparison?.is_running;
  getButton("undo").hidden = getElement("rollback").hidden = setup.is_deployment || isBlind();
  const takeoverText = takeover && `${formatCount(takeover.labels, "label")}, episode ${takeover.episode}`;
  renderTarget(getButton("undo"), takeoverText, hasControl());
  renderTarget(getElement("rollback"), state.rollback_model && formatModel(state.rollback_model), mayEdit());
  getElement("robots").hidden = !state.robots.length;
  renderOnChange(getElement("robots"), [state.robots, state.selected, mayEdit()], () => state.robots.map(createRobotButton));
}

function renderTarget(button, targetText, isPermitted) {
  button.disabled = !(targetText && isPermitted);
  setText(button.querySelector("small"), targetText || "no target");
}

function createRobotButton({ name, status }) {
  const selectRobot = () => sendMessage({ kind: "select", robot: name });
  const button = createButton(name, selectRobot, { ariaPressed: name === state.selected, disabled: !mayEdit() });
  button.dataset.robot = name;
  button.append(createElement("span", { className: URGENT_STATUSES.includes(status) ? "urgent" : "" }, status));
  return button;
}

function sendRobotCommand(name) {
  let target = null;
  if (name === "undo") target = state.takeover?.start_index;
  else if (EPISODE_COMMANDS.includes(name)) target = state.target?.robot_episode;
  sendCommand({ kind: "command", name, robot: state.selected, target });
}

// Stop works on every page. The other shortcuts need the live page, which shows their targets.
function handleShortcut(event) {
  const name = SHORTCUTS[event.code];
  if (!name || state.mode !== "live" || event.repeat) return;
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const activatesFocusedElement = event.code === "Enter" && event.target !== document.body;
  const isAvailable = !getElement("live").hidden && !getButton(name).hidden;
  if (name === "disarm" || (isAvailable && !hasModifier && !activatesFocusedElement)) sendRobotCommand(name);
}

getButton("disarm").addEventListener("click", () => sendRobotCommand("disarm"));
for (const button of document.querySelectorAll("#commands [data-command]")) {
  onSingleClick(button, () => sendRobotCommand(button.dataset.command));
}
onSingleClick(getElement("seat"), () => (hasControl() ? releaseControl() : sendMessage({ kind: "acquire" })));
onSingleClick(getElement("rollback"), () => sendCommand({ kind: "model", name: "rollback", target: state.rollback_model }));
document.addEventListener("keydown", handleShortcut);
// After a mouse click, Enter must start the robot instead of activating that button again.
document.addEventListener("click", ({ target, detail }) => {
  if (detail) target.closest("button")?.blur();
});
