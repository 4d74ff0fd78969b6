// Maps keys and gamepads to a game controller's named controls. Left and forward are positive.
import { events, hasControl, sendMessage, state } from "./connection.js";

// Each binding is [keys for the positive direction, keys for the negative direction].
const KEY_BINDINGS = {
  left_y: [["KeyW", "ArrowUp"], ["KeyS", "ArrowDown"]],
  left_x: [["KeyA", "ArrowLeft"], ["KeyD", "ArrowRight"]],
  right_y: [["KeyR"], ["KeyF"]],
  right_x: [["KeyZ"], ["KeyC"]],
  left_trigger: [[], ["KeyQ"]],
  right_trigger: [[], ["KeyE"]],
  dpad_y: [["KeyI"], ["KeyK"]],
  dpad_x: [["KeyJ"], ["KeyL"]],
  lb: [["Space"], []],
};
const DPAD_KEYS = { up: "KeyI", down: "KeyK", left: "KeyJ", right: "KeyL" };
// These keys are bound only if their button is mapped to an action. Otherwise the button is a command.
const BUTTON_KEYS = { a: "KeyV", b: "KeyB", x: "KeyX", y: "KeyY", rb: "KeyT", left_click: "KeyN", right_click: "KeyM" };
// The Gamepad API's standard layout, in which left, forward and a pulled trigger have the opposite sign.
const GAMEPAD_AXES = ["left_x", "left_y", "right_x", "right_y"];
const GAMEPAD_BUTTONS = ["a", "b", "x", "y", "lb", "rb", "left_trigger", "right_trigger", "back", "start",
  "left_click", "right_click", "up", "down", "left", "right"];
const SEND_PERIOD_MS = 40;
// A key is binary, so its deflection starts at INITIAL_DEFLECTION and rises by 1 per RAMP_MS.
const INITIAL_DEFLECTION = 0.3;
const RAMP_MS = 250;

const keyDownTimes = new Map();
// Set from the release until the server confirms it.
let isReleasing = false;

// This stops sending controls. Sending the keys as released would return control to the policy.
export function releaseControl() {
  keyDownTimes.clear();
  isReleasing = hasControl();
  sendMessage({ kind: "release" });
}

// Returns the keys that move an action value, as [positive, negative], such as ["W", "S"].
export function getActionKeys({ axis, plus, minus, scale }) {
  const [axisPlusKey, axisMinusKey] = getControlKeys(axis);
  const keys = [axisPlusKey ?? getControlKeys(plus)[0], axisMinusKey ?? getControlKeys(minus)[0]];
  return scale < 0 ? keys.toReversed() : keys;
}

function getControlKeys(name) {
  const codes = name in DPAD_KEYS ? [DPAD_KEYS[name]] : (getKeyBindings()[name] ?? []).flatMap((keys) => keys.slice(0, 1));
  return codes.map((code) => code.replace("Key", ""));
}

function getKeyBindings() {
  const bindings = { ...KEY_BINDINGS };
  for (const name of (state.setup?.actions ?? []).flatMap(({ plus, minus }) => [plus, minus])) {
    if (name in BUTTON_KEYS) bindings[name] = [[BUTTON_KEYS[name]], []];
  }
  return bindings;
}

function computeKeyDeflection(codes) {
  const deflections = codes
    .filter((code) => keyDownTimes.has(code))
    .map((code) => INITIAL_DEFLECTION + (performance.now() - keyDownTimes.get(code)) / RAMP_MS);
  return Math.min(1, Math.max(0, ...deflections));
}

// The keyboard has precedence over a gamepad, for each control.
function readControls() {
  const values = {};
  for (const [name, [plusCodes, minusCodes]] of Object.entries(getKeyBindings())) {
    const deflection = computeKeyDeflection(plusCodes) - computeKeyDeflection(minusCodes);
    const isButton = name === "lb" || name in BUTTON_KEYS;
    values[name] = isButton ? Math.ceil(deflection) : deflection;
  }
  for (const gamepad of navigator.getGamepads?.() ?? []) {
    if (gamepad?.mapping !== "standard") continue;
    for (const [index, name] of GAMEPAD_AXES.entries()) values[name] ||= -(gamepad.axes[index] ?? 0);
    for (const [index, name] of GAMEPAD_BUTTONS.entries()) {
      const button = gamepad.buttons[index];
      values[name] ||= name.endsWith("trigger") ? -(button?.value ?? 0) : Number(button?.pressed ?? 0);
    }
  }
  return values;
}

function handleKeyDown(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || !hasControl()) return;
  // Arrow keys that move a slider or a number must not move the robot.
  if (event.target.matches("input") && event.code.startsWith("Arrow")) return;
  if (Object.values(getKeyBindings()).flat(2).includes(event.code)) {
    event.preventDefault();
    if (!keyDownTimes.has(event.code)) keyDownTimes.set(event.code, performance.now());
  }
}

function handleKeyUp(event) {
  // Releasing Space would also activate a focused button.
  if (keyDownTimes.delete(event.code)) event.preventDefault();
}

document.addEventListener("keydown", handleKeyDown);
document.addEventListener("keyup", handleKeyUp);
for (const eventName of ["blur", "pagehide", "gamepaddisconnected"]) window.addEventListener(eventName, releaseControl);
document.addEventListener("visibilitychange", () => {
  if (document.hidden) releaseControl();
});
events.addEventListener("state", () => {
  if (hasControl()) return;
  isReleasing = false;
  keyDownTimes.clear();
});
setInterval(() => {
  if (hasControl() && !isReleasing) sendMessage({ kind: "controls", controls: readControls() });
}, SEND_PERIOD_MS);
