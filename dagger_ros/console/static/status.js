// The live page's task, clock, models, training and episode history.
import { isBlind, state } from "./connection.js";
import { createElement, getElement, renderOnChange, setText } from "./dom.js";
import { capitalize, formatCount, formatModel, formatPercent, formatVersion, getOutcome } from "./format.js";

const MIN_CHART_SCALE = 4;
const MAX_CHART_EPISODES = 14;

export function renderStatus() {
  renderTask();
  renderRow("model", isBlind() ? "hidden during the comparison" : describeModel());
  renderRow("uncertainty", isBlind() ? null : state.uncertainty?.toFixed(2) ?? "–");
  getElement("meter").value = state.uncertainty ?? 0;
  renderRow("training", state.training && !state.setup.is_deployment ? describeTraining(state.training) : null);
  getElement("training-bar").hidden = state.training?.progress == null;
  getElement("training-bar").value = state.training?.progress ?? 0;
  renderRow("labels", state.labels == null ? null : describeLabels());
  renderRow("health", describeHealth(Object.entries(state.health ?? {})));
  const episodes = (state.episodes ?? []).slice(-MAX_CHART_EPISODES);
  getElement("history").hidden = !episodes.length || Boolean(state.comparison?.is_running);
  renderOnChange(getElement("chart"), episodes, () => createChart(episodes));
}

function renderRow(id, text) {
  getElement(id).closest("div").hidden = text == null;
  setText(getElement(id), text ?? "");
}

function renderTask() {
  const { task, setup, running_episode: episode, last_episode: lastEpisode } = state;
  getElement("goal").hidden = !task.goal;
  setText(getElement("goal"), task.goal);
  const toSeconds = (stepCount) => stepCount / setup.rate;
  const limitText = task.step_limit ? ` of ${Math.round(toSeconds(task.step_limit))} s` : " s";
  const pauseText = episode && state.reason ? ", paused" : "";
  const title = episode ? `Episode ${episode.episode}` : "Next episode";
  setText(getElement("clock-text"), `${title}: ${toSeconds(episode?.steps ?? 0).toFixed(1)}${limitText}${pauseText}`);
  getElement("clock-bar").hidden = !task.step_limit;
  getElement("clock-bar").value = (episode?.steps ?? 0) / (task.step_limit || 1);
  renderOnChange(getElement("ending"), lastEpisode ?? null, () => (lastEpisode ? describeEnding(lastEpisode) : []));
}

function describeEnding(episode) {
  // A comparison counts outcomes by its own rules, and acknowledges each.
  if (state.comparison?.is_running) return [`Episode ${episode.episode}: ${episode.ending}.`];
  const outcome = getOutcome(episode);
  const badge = createElement("span", { className: `badge ${outcome}` }, outcome || "no outcome");
  return [`Episode ${episode.episode} `, badge, ` ${capitalize(episode.ending)}.`];
}

function describeModel() {
  const { model, next_model: nextModel, training } = state;
  const parts = [model == null ? "none" : formatVersion(model)];
  const isPinned = training?.pinned != null;
  if (isPinned && training.pinned === model) parts[0] += ", pinned";
  if (nextModel != null && nextModel !== model) parts.push(`${formatModel(nextModel)} is waiting for the next episode`);
  const newest = training?.rounds;
  if (isPinned && newest > training.pinned && !training.excluded_models.includes(newest)) {
    parts.push(`model ${newest} is newer`);
  }
  return parts.join("; ");
}

function describeTraining({ rounds, pending_rounds: pendingRounds, progress }) {
  if (!pendingRounds) return rounds ? `idle, after ${formatCount(rounds, "round")}` : "starts after the first round";
  const progressText = progress == null ? "" : `, ${formatPercent(progress)}`;
  const queueText = pendingRounds > 1 ? `; ${pendingRounds - 1} more queued` : "";
  return `training model ${rounds + 1}${progressText}${queueText}`;
}

function describeLabels() {
  const budgetText = state.setup.budget ? ` of ${state.setup.budget}` : "";
  const hiddenText = state.run?.hidden_labels ? `; ${state.run.hidden_labels} hidden` : "";
  return `${state.labels}${budgetText}${hiddenText}`;
}

function describeHealth(nodes) {
  const problems = nodes.filter(([, status]) => status !== "running").map((node) => node.join(" "));
  if (!problems.length) return `all ${nodes.length} running`;
  return `${nodes.length - problems.length} of ${nodes.length} running; ${problems.join(", ")}`;
}

function createChart(episodes) {
  const scale = Math.max(MIN_CHART_SCALE, ...episodes.map(({ takeovers }) => takeovers));
  const createColumn = (top, bar, episode, model, properties) =>
    createElement("div", properties, top, bar, createElement("span", {}, episode), createElement("span", {}, model));
  const columns = episodes.map((episode) => {
    const bar = createElement("i", { className: getOutcome(episode) });
    bar.style.height = `${2.6 * episode.takeovers / scale}rem`;
    const title = `Episode ${episode.episode}: ${getOutcome(episode) || "no outcome"}`;
    return createColumn(episode.takeovers, bar, episode.episode, formatVersion(episode.model), { title });
  });
  return [createColumn(null, null, "episode", "model", { className: "axis" }), ...columns];
}
