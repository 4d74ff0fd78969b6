// The Review page's list of episodes.
import { fetchJson, state } from "./connection.js";
import { createButton, createElement, createRow, createTable, getElement, renderOnChange, setText } from "./dom.js";
import { createOutcomeBadge, getSelectedEpisode, renderEpisode, selectEpisode } from "./episode.js";
import { capitalize, formatCount, formatVersion } from "./format.js";
import { createLoader } from "./loader.js";

let filterName = "all";
let pageIndex = 0;
const loader = createLoader(() => fetchJson(`episode-pages/${pageIndex}?filter=${filterName}`), renderList);

export function renderReview() {
  renderList();
  renderEpisode();
}

function renderList() {
  loader.update([state.run?.revision, state.state, filterName, pageIndex]);
  const { episodes, count, page = 0, page_count: pageCount = 1 } = loader.value ?? {};
  for (const button of getElement("filters").children) button.ariaPressed = button.dataset.filter === filterName;
  getElement("newer").disabled = page === 0;
  getElement("older").disabled = page + 1 === pageCount;
  setText(getElement("page-text"), episodes ? `${formatCount(count, "episode")}, page ${page + 1} of ${pageCount}` : "");
  renderOnChange(getElement("episode-list"), [episodes, loader.error, getSelectedEpisode()], () => {
    const message = loader.error || (episodes ? "There is no such episode yet." : "Loading");
    return [episodes?.length && !loader.error ? createEpisodeTable(episodes) : createElement("p", {}, capitalize(message))];
  });
}

function createEpisodeTable(episodes) {
  const rows = episodes.map((episode) => {
    const robot = episode.robot && createElement("small", {}, ` ${episode.robot}`);
    const hiddenText = episode.hidden_labels && createElement("small", {}, ` (${episode.hidden_labels} hidden)`);
    const cells = [
      // The row handles the click. The button lets a keyboard reach it.
      [createButton(episode.episode, () => {}, { className: "link" }), robot],
      createOutcomeBadge(episode),
      formatVersion(episode.model),
      episode.takeovers,
      [episode.labels, hiddenText || null],
    ];
    const row = createRow(cells, { ariaCurrent: episode.episode === getSelectedEpisode(), title: episode.task });
    row.dataset.episode = episode.episode;
    row.addEventListener("click", () => openEpisode(episode.episode));
    return row;
  });
  return createTable(["Episode", "Outcome", "Model", "Takeovers", "Labels"], rows);
}

function openEpisode(number) {
  selectEpisode(number);
  renderList();
  getElement("playback").scrollIntoView({ block: "nearest" });
}

function showPage(index) {
  pageIndex = index;
  getElement("episode-list").scrollTop = 0;
  renderList();
}

for (const button of getElement("filters").children) {
  button.addEventListener("click", () => {
    filterName = button.dataset.filter;
    showPage(0);
  });
}
getElement("newer").addEventListener("click", () => showPage(loader.value.page - 1));
getElement("older").addEventListener("click", () => showPage(loader.value.page + 1));
getElement("pager").addEventListener("submit", (event) => {
  event.preventDefault();
  const number = getElement("episode-number").valueAsNumber;
  if (Number.isSafeInteger(number)) openEpisode(number);
});
