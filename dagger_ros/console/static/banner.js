// The banner: who drives, and what this page's user can do about it.
import { hasControl, state } from "./connection.js";
import { getElement, setText } from "./dom.js";
import { capitalize, formatCount } from "./format.js";

export function renderBanner() {
  const { style = "", title, hint = "" } = getSessionBanner() ?? getRobotBanner();
  const robotName = state.link === "open" && state.selected ? `${state.selected}: ` : "";
  getElement("banner").className = style;
  setText(getElement("driver"), robotName + title);
  setText(getElement("hint"), hint);
  const notice = state.run?.error || state.notice || "";
  getElement("notice").hidden = !notice;
  setText(getElement("notice"), notice);
}

function getSessionBanner() {
  if (state.finished) {
    const cause = state.setup.is_deployment ? "The comparison is over" : "The label budget is spent";
    return { title: "Finished", hint: `${cause}. To see the run again, use dagger-ros review.` };
  }
  if (state.link === "connecting") return { title: "Connecting" };
  if (state.link === "refused") return { style: "stopped", title: "Not connected", hint: "Open the link that was printed last." };
  if (state.link === "lost") {
    return { style: "stopped", title: "Not connected", hint: "Reconnecting. After a restart, open the new link." };
  }
  if (state.mode !== "review") return null;
  const { directory, episodes, labels, hidden_labels: hiddenLabels } = state.run;
  const totals = `${formatCount(episodes, "episode")}, ${formatCount(labels, "label")}, ${hiddenLabels} hidden`;
  return { title: directory.split("/").at(-1), hint: episodes == null ? "Reading the run" : totals };
}

// A page that cannot drive is never told to.
function getInstruction(text) {
  if (hasControl()) return text;
  return state.control_owner === "other" ? "You are watching." : "Take the controls, or use another input device.";
}

function getRobotBanner() {
  if (state.gone) return { style: "stopped", title: "Gone", hint: "This robot has left the fleet." };
  if (!state.state) return { title: "Starting", hint: "Waiting for the other nodes." };
  const reason = `${capitalize(state.reason)}.`;
  if (state.state === "disarmed") {
    return { style: "stopped", title: "Stopped", hint: `${reason} ${getInstruction("Press Start.")}` };
  }
  const isWaitingForOperator = /joystick|takeover|demonstrate/.test(state.reason);
  if (state.asking && (isWaitingForOperator || (!state.reason && state.driver !== "expert"))) {
    const title = state.running_episode ? "The robot needs you" : "Ready for a demonstration";
    return { style: "help", title, hint: getInstruction("Hold Space, and drive.") };
  }
  if (state.state === "resetting") return { title: "Between episodes", hint: reason };
  if (isWaitingForOperator) return { title: "Holding", hint: getInstruction(reason) };
  if (state.reason) return { title: "Holding", hint: reason };
  if (state.driver === "expert") {
    const canHandBack = state.setup.is_cued && !state.asking && hasControl();
    const hint = canHandBack ? "The policy's uncertainty is low again: you can let go." : "";
    return { style: "operator", title: "The operator drives", hint };
  }
  if (state.driver !== "policy") return { title: "Holding" };
  return { style: "policy", title: "The policy drives", hint: getInstruction("Hold Space to take over.") };
}
