// Draws camera images and scans in captioned canvases.
import { createElement } from "./dom.js";
import { formatNumber } from "./format.js";

const SCAN_SIDE = 440;
const SCAN_RING_COUNT = 2;

export function createView(caption) {
  return createElement("figure", { className: "view empty" }, createElement("canvas"), createElement("figcaption", {}, caption));
}

export function drawBitmap(view, bitmap) {
  const canvas = view.querySelector("canvas");
  if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
  }
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  view.classList.remove("empty");
}

// Shows the scan from above, with the robot's forward direction up.
export function drawScan(view, { points, max_range: maxRange }) {
  const canvas = Object.assign(view.querySelector("canvas"), { width: SCAN_SIDE, height: SCAN_SIDE });
  const context = canvas.getContext("2d");
  const radius = 0.47 * SCAN_SIDE;
  context.translate(SCAN_SIDE / 2, SCAN_SIDE / 2);
  Object.assign(context, { strokeStyle: "#566176", fillStyle: "#b7c0d0", lineWidth: 2, font: "24px system-ui", textAlign: "center" });
  for (let ring = 1; ring <= SCAN_RING_COUNT; ring++) {
    const fraction = ring / SCAN_RING_COUNT;
    context.beginPath();
    context.arc(0, 0, fraction * radius, 0, 2 * Math.PI);
    context.stroke();
    context.fillText(`${formatNumber(fraction * maxRange)} m`, 0, fraction * radius - 8);
  }
  context.fill(new Path2D("M0 -14 L10 10 L0 5 L-10 10 Z"));
  context.fillStyle = "#ffb347";
  const side = points.length > 100 ? 4 : 8;
  const scale = radius / maxRange;
  for (const [forwards, left] of points) {
    context.fillRect(-left * scale - side / 2, -forwards * scale - side / 2, side, side);
  }
  view.classList.remove("empty");
}
