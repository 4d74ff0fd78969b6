// The selected robot's cameras, scans and joints.
import { events, sendMessage, state } from "./connection.js";
import { createElement, getElement, renderOnChange, setText } from "./dom.js";
import { formatNumber } from "./format.js";
import { createView, drawBitmap, drawScan } from "./views.js";

const STALE_IMAGE_MS = 2000;
// A joint within this fraction of its range from a limit is highlighted.
const LIMIT_MARGIN = 0.02;

const views = new Map();
const frameTimes = new Map();
let displayedRobot = null;
let drawnGauges = null;

export function renderSensors() {
  if (state.selected !== displayedRobot) resetViews();
  for (const [view, frameTime] of frameTimes) {
    const isOld = state.setup.is_real_robot && performance.now() - frameTime > STALE_IMAGE_MS;
    view.classList.toggle("stale", Boolean(isOld || state.gone || state.link !== "open"));
  }
  if (state.gauges === drawnGauges) return;
  drawnGauges = state.gauges;
  for (const scan of state.gauges?.scans ?? []) {
    drawScan(getView(`scan:${scan.name}`, `${scan.name}, from above`), scan);
  }
  renderJoints(state.gauges?.joints ?? []);
}

function resetViews() {
  displayedRobot = state.selected;
  drawnGauges = null;
  views.clear();
  frameTimes.clear();
  getElement("views").replaceChildren();
  for (const name of state.setup.cameras) getView(`camera:${name}`, name);
}

function getView(key, caption) {
  if (!views.has(key)) {
    const view = createView(caption);
    Object.assign(view.dataset, { view: key, robot: displayedRobot });
    views.set(key, view);
    getElement("views").append(view);
  }
  return views.get(key);
}

async function drawFrame({ robot, name, image }) {
  try {
    const bitmap = await createImageBitmap(image);
    if (robot === displayedRobot) {
      const view = name ? getView(`camera:${name}`, name) : getView("scene", "simulation");
      drawBitmap(view, bitmap);
      frameTimes.set(view, performance.now());
    }
    bitmap.close();
  } finally {
    sendMessage({ kind: "frame_received", name });
  }
}

function createJoint({ name, limits }) {
  const track = createElement("span", { className: "track" }, createElement("i"));
  const limitLabels = limits?.map((limit) => createElement("small", {}, formatNumber(limit)));
  const range = limits ? [limitLabels[0], track, limitLabels[1]] : [createElement("small", { className: "no-limits" }, "no limits set")];
  return createElement("div", {}, createElement("span", {}, name), ...range, createElement("output"));
}

function renderJoints(joints) {
  const container = getElement("joints");
  getElement("joint-card").hidden = !joints.length;
  renderOnChange(container, joints.map(({ name, limits }) => [name, limits]), () => joints.map(createJoint));
  for (const [index, { position, limits }] of joints.entries()) {
    const row = container.children[index];
    setText(row.querySelector("output"), formatNumber(Number(position.toFixed(3))));
    if (!limits) continue;
    const fraction = (position - limits[0]) / (limits[1] - limits[0]);
    row.querySelector("i").style.left = `${100 * Math.min(1, Math.max(0, fraction))}%`;
    row.classList.toggle("at-limit", fraction < LIMIT_MARGIN || fraction > 1 - LIMIT_MARGIN);
  }
}

events.addEventListener("frame", ({ detail }) => drawFrame(detail));
