// Plays a stored episode. It follows the clock, and skips images that cannot be loaded in time.
import { fetchApi, state } from "./connection.js";
import { getElement, setText } from "./dom.js";
import { createPlots, createTimeline } from "./plots.js";
import { createView, drawBitmap, drawScan } from "./views.js";

// For a lockstep simulation, which has no rate.
const DEFAULT_STEPS_PER_SECOND = 10;
const PLAYBACK_PERIOD_MS = 20;

let episode = null;
let sources = [];
let currentRow = 0;
let playbackTimer = null;
let isLoadingImages = false;
let isEnvAllowed = false;

export function formatTime({ rate }, row) {
  return rate ? `${(row / rate).toFixed(1)} s` : `step ${row}`;
}

export function showEpisode(nextEpisode) {
  if (nextEpisode === episode) return;
  const isAnotherEpisode = nextEpisode.summary.episode !== episode?.summary.episode;
  episode = nextEpisode;
  getElement("seek").max = episode.step_count - 1;
  getElement("timeline").replaceChildren(...createTimeline(episode));
  getElement("plots").replaceChildren(...createPlots(episode));
  if (!isAnotherEpisode) return;
  createViews();
  seekToRow(0);
}

// The run may be someone else's, so its own code runs only on request.
function createViews() {
  const needsScene = episode.env && !episode.cameras.length;
  const mayRunEnv = isEnvAllowed || episode.is_env_bundled || state.mode === "live";
  sources = listSources(needsScene && mayRunEnv);
  getElement("stored-views").replaceChildren(...sources.map(({ view }) => view));
  getElement("simulate").hidden = !needsScene || mayRunEnv;
  setText(getElement("simulate"), `Show the scene, by running ${episode.env}`);
}

export function seekToRow(row) {
  pausePlayback();
  showRow(row);
}

function listSources(hasScene) {
  const createSource = (kind, name, caption) => ({ kind, name, view: createView(caption), row: null });
  return [
    ...(hasScene ? [createSource("scene", "", "simulated again from the stored actions")] : []),
    ...episode.cameras.map((name) => createSource("image", name, name)),
    ...episode.scans.map((name) => createSource("scan", name, `${name}, from above`)),
  ];
}

function showRow(row) {
  currentRow = row;
  getElement("seek").value = row;
  getElement("cursor").style.left = `${100 * (row + 0.5) / episode.step_count}%`;
  setText(getElement("position"), `${formatTime(episode, row)}, ends at ${formatTime(episode, episode.step_count - 1)}`);
  loadImages();
}

async function loadImages() {
  if (isLoadingImages) return;
  isLoadingImages = true;
  while (sources.some(({ row }) => row !== currentRow)) {
    await Promise.all(sources.map((source) => loadSource(source, currentRow)));
  }
  isLoadingImages = false;
}

async function loadSource(source, row) {
  const { kind, name, view } = source;
  source.row = row;
  try {
    const response = await fetchApi(`episodes/${episode.summary.episode}/steps/${row}/${kind}?name=${encodeURIComponent(name)}`);
    if (kind === "scan") {
      drawScan(view, await response.json());
    } else {
      const bitmap = await createImageBitmap(await response.blob());
      drawBitmap(view, bitmap);
      bitmap.close();
    }
    view.dataset.row = row;
    delete view.dataset.error;
  } catch (error) {
    view.classList.add("empty");
    view.dataset.error = `No image: ${error.message}`;
  }
}

function startPlayback() {
  const lastRow = episode.step_count - 1;
  const firstRow = currentRow === lastRow ? 0 : currentRow;
  const startTime = performance.now();
  setText(getElement("play"), "Pause");
  playbackTimer = setInterval(() => {
    const elapsedSteps = (performance.now() - startTime) / 1000 * (episode.rate || DEFAULT_STEPS_PER_SECOND);
    showRow(Math.min(lastRow, firstRow + Math.floor(elapsedSteps)));
    if (currentRow === lastRow || !getElement("player").checkVisibility()) pausePlayback();
  }, PLAYBACK_PERIOD_MS);
}

function pausePlayback() {
  clearInterval(playbackTimer);
  playbackTimer = null;
  setText(getElement("play"), "Play");
}

getElement("play").addEventListener("click", () => (playbackTimer ? pausePlayback() : startPlayback()));
getElement("simulate").addEventListener("click", () => {
  isEnvAllowed = true;
  createViews();
  loadImages();
});
getElement("seek").addEventListener("input", ({ target }) => seekToRow(target.valueAsNumber));
getElement("tracks").addEventListener("click", ({ clientX, currentTarget }) => {
  const { left, width } = currentTarget.getBoundingClientRect();
  const row = Math.floor((clientX - left) / width * episode.step_count);
  seekToRow(Math.min(episode.step_count - 1, Math.max(0, row)));
});
