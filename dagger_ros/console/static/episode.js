// The selected stored episode: its summary, and the edits of it and of its takeovers.
import { fetchJson, mayEdit, state } from "./connection.js";
import { createButton, createElement, getElement, renderOnChange, setText } from "./dom.js";
import { capitalize, formatCount, formatModel, getOutcome } from "./format.js";
import { createLoader } from "./loader.js";
import { formatTime, seekToRow, showEpisode } from "./player.js";
import { sendCommand } from "./results.js";

// A scripted expert may take over on every other step.
const MAX_LISTED_TAKEOVERS = 200;

let selectedEpisode = null;
const loader = createLoader(() => fetchJson(`episodes/${selectedEpisode}`), renderEpisode);

export const getSelectedEpisode = () => selectedEpisode;

export function selectEpisode(number) {
  selectedEpisode = number;
  renderEpisode();
}

export function createOutcomeBadge(episode) {
  const outcome = getOutcome(episode);
  return createElement("span", { className: `badge ${outcome}` }, outcome || "none");
}

export function renderEpisode() {
  if (selectedEpisode == null) return;
  loader.update([selectedEpisode, state.run?.revision, state.state]);
  const episode = loader.value;
  const isLoaded = !loader.error && episode?.summary.episode === selectedEpisode;
  getElement("player").hidden = !isLoaded;
  getElement("playback-message").hidden = isLoaded;
  setText(getElement("playback-message"), capitalize(loader.error || "Loading"));
  if (!isLoaded) return;
  renderOnChange(getElement("episode-header"), [episode.summary, mayEdit()], () => createHeader(episode.summary));
  renderOnChange(getElement("takeovers"), [selectedEpisode, episode.takeovers, mayEdit()], () => createTakeovers(episode));
  showEpisode(episode);
}

function createEditButton(text, edit, isApplicable = true) {
  return createButton(text, () => sendCommand({ kind: "edit", ...edit }), { disabled: !(isApplicable && mayEdit()) });
}

function createHeader(summary) {
  const { episode: target, success, discarded } = summary;
  const facts = [summary.robot, summary.model != null && formatModel(summary.model), formatCount(summary.labels, "label"), summary.task];
  return [
    createElement("h1", {}, `Episode ${target} `, createOutcomeBadge(summary), createElement("small", {}, facts.filter(Boolean).join(" · "))),
    createEditButton("Mark success", { name: "success", target }, success !== true),
    createEditButton("Mark failure", { name: "failure", target }, success !== false),
    createEditButton(discarded ? "Restore episode" : "Discard episode", { name: discarded ? "restore" : "discard", target }),
  ];
}

function createTakeovers(episode) {
  const rows = episode.takeovers.slice(0, MAX_LISTED_TAKEOVERS).map((takeover, index) => {
    const { start, end, labels, stamp, is_hidden: isHidden } = takeover;
    const edit = { name: isHidden ? "restore" : "discard", target: episode.summary.episode, takeover: stamp };
    return createElement(
      "div",
      { className: "toolbar" },
      createButton(`Takeover ${index + 1}`, () => seekToRow(start), { className: "link" }),
      createElement("span", {}, `${formatTime(episode, start)} to ${formatTime(episode, end)}, ${formatCount(labels, "label")}${isHidden ? ", hidden" : ""}`),
      createEditButton(isHidden ? "Restore" : "Discard", edit),
    );
  });
  const omittedCount = episode.takeovers.length - rows.length;
  return [...rows, omittedCount && createElement("p", { className: "muted" }, `${omittedCount} more are not listed.`)];
}
