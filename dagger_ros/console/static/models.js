// The Models page: each model's evidence and commands, and the comparisons.
import { createComparisonResult } from "./comparison.js";
import { fetchApi, fetchJson, mayEdit, state } from "./connection.js";
import { createButton, createElement, createRow, createTable, getElement, renderOnChange, setText } from "./dom.js";
import { capitalize, formatModel, formatNumber, formatSuccessRate, formatVersion } from "./format.js";
import { createLoader } from "./loader.js";
import { sendCommand, showRefusal } from "./results.js";

// A column is shown if any model has a value for it.
const EVIDENCE_COLUMNS = [
  { heading: "Success in comparisons", field: "compared", format: formatSuccessRate },
  { heading: "Success in trials", field: "trials", format: formatSuccessRate },
  { heading: "Return in trials", field: "trial_return", format: formatNumber },
  { heading: "Unaided success", field: "unaided", format: formatSuccessRate },
  { heading: "Takeovers a minute", field: "takeovers_per_minute", format: formatNumber },
  { heading: "Held-out loss", field: "held_out", format: formatNumber },
  { heading: "Labels", field: "labels", format: String },
];

const selectedModels = new Set();
const exportingModels = new Set();
const loader = createLoader(() => fetchJson("models"), renderModels);

export function renderModels() {
  loader.update([state.run?.revision, state.training, state.comparison]);
  const { models, comparisons = [] } = loader.value ?? {};
  renderOnChange(getElement("model-list"), [models, loader.error, mayEdit(), [...exportingModels]], () => {
    const message = loader.error || (models ? "The run has no model yet." : "Loading");
    return [models?.length && !loader.error ? createModelTable(models) : createElement("p", {}, capitalize(message))];
  });
  renderOnChange(getElement("comparison-list"), [comparisons, mayEdit()], () =>
    comparisons.toReversed().map((result) => createElement("article", {}, ...createComparisonResult(result))));
  renderComparisonForm();
}

function renderComparisonForm() {
  const isSelected = selectedModels.size > 1;
  const canStart = state.mode === "live";
  getElement("compare").hidden = !canStart;
  getElement("compare").disabled = !(isSelected && mayEdit());
  let help = "Select two or more models above. They take turns in random order, and the page hides which one drives.";
  if (isSelected && !canStart) {
    const options = [...selectedModels].map((model) => `--model ${formatVersion(model)}`).join(" ");
    const episodes = getElement("compare-episodes").value;
    help = `With the robot, run: dagger-ros compare CONFIG --run ${loader.value.run_argument} ${options} --episodes ${episodes}`;
  }
  setText(getElement("compare-help"), help);
}

function createModelTable(models) {
  const columns = EVIDENCE_COLUMNS.filter(({ field }) => models.some((model) => model[field] != null));
  const rows = models.toReversed().map((model) => {
    const evidence = columns.map(({ field, format }) => format(model[field]));
    const stateStyle = model.driving || model.pinned ? "active" : "";
    const stateBadge = model.state ? createElement("span", { className: `badge ${stateStyle}` }, model.state) : "";
    const row = createRow([createSelector(model), stateBadge, ...evidence, createModelButtons(model)]);
    row.dataset.model = model.model;
    return row;
  });
  return createTable(["Model", "State", ...columns.map(({ heading }) => heading), ""], rows);
}

function createSelector({ model }) {
  const checkbox = createElement("input", { type: "checkbox", checked: selectedModels.has(model) });
  checkbox.addEventListener("change", () => {
    if (checkbox.checked) selectedModels.add(model);
    else selectedModels.delete(model);
    renderComparisonForm();
  });
  return createElement("label", {}, checkbox, ` ${formatVersion(model)}`);
}

function createModelButtons({ model, pinned, can_pin: canPin, rolled_back: isRolledBack }) {
  const createCommandButton = (text, name) =>
    createButton(text, () => sendCommand({ kind: "model", name, target: model }), { disabled: !mayEdit() });
  const isExporting = exportingModels.has(model);
  return [
    pinned ? createCommandButton("Unpin", "unpin") : canPin && createCommandButton("Pin", "pin"),
    isRolledBack ? createCommandButton("Restore", "restore") : canPin && model > 0 && createCommandButton("Roll back", "rollback"),
    model > 0 && createButton(isExporting ? "Exporting" : "Export", () => exportModel(model), { disabled: isExporting }),
  ];
}

async function exportModel(model) {
  exportingModels.add(model);
  renderModels();
  try {
    const href = URL.createObjectURL(await (await fetchApi(`models/${model}/onnx`)).blob());
    createElement("a", { href, download: `model-${model}.onnx` }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    showRefusal(`${formatModel(model)} was not exported: ${error.message}`);
  }
  exportingModels.delete(model);
  renderModels();
}

getElement("compare-episodes").addEventListener("input", renderComparisonForm);
getElement("compare-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const episodes = Number(getElement("compare-episodes").value);
  if (state.mode === "live") sendCommand({ kind: "comparison", name: "compare", models: [...selectedModels], episodes });
});
