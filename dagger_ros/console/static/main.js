// Selects the page, and renders it on each change of the state.
import { renderActions } from "./actions.js";
import { renderBanner } from "./banner.js";
import { renderCommands } from "./commands.js";
import { renderComparison } from "./comparison.js";
import { connect, events, isBlind, state } from "./connection.js";
import { getElement } from "./dom.js";
import { renderModels } from "./models.js";
import { renderReview } from "./review.js";
import { renderSensors } from "./sensors.js";
import { renderStatus } from "./status.js";

const PAGE_RENDERERS = { live: renderLivePage, review: renderReview, models: renderModels };
let selectedPage = null;

function listAvailablePages() {
  if (!state.mode) return [];
  if (state.mode === "review") return ["review", "models"];
  return isBlind() || (state.setup.is_deployment && !state.run) ? ["live"] : ["live", "review", "models"];
}

function renderLivePage() {
  renderSensors();
  renderActions();
  renderCommands();
  renderComparison();
  renderStatus();
}

function renderPage() {
  const pages = listAvailablePages();
  if (!pages.includes(selectedPage)) selectedPage = pages[0];
  renderBanner();
  getElement("stop").hidden = state.mode !== "live";
  getElement("stop").disabled = state.link !== "open";
  for (const button of document.querySelectorAll("[data-tab]")) {
    const page = button.dataset.tab;
    button.hidden = pages.length < 2 || !pages.includes(page);
    button.ariaPressed = page === selectedPage;
    getElement(page).hidden = page !== selectedPage;
  }
  PAGE_RENDERERS[selectedPage]?.();
}

for (const button of document.querySelectorAll("[data-tab]")) {
  button.addEventListener("click", () => {
    selectedPage = button.dataset.tab;
    renderPage();
  });
}
events.addEventListener("state", renderPage);
window.addEventListener("hashchange", () => location.reload());
renderPage();
connect();
