// Formats values for the page.

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// Version 0 is the untouched base policy.
export const formatVersion = (model) => (model === 0 ? "base" : String(model ?? "–"));
export const formatModel = (model) => (model === 0 ? "the base" : `model ${model}`);

export function formatNumber(value) {
  if (value == null) return "–";
  return Math.abs(value) < 1e-4 ? "0" : String(Number(value.toPrecision(Math.abs(value) < 1 ? 2 : 3)));
}

export function formatSuccessRate(success) {
  if (!success) return "–";
  const { successes, episodes, rate, low, high } = success;
  return `${formatPercent(rate)} (${Math.round(100 * low)}–${formatPercent(high)}), ${successes} of ${episodes}`;
}

// Returns a word that is also a CSS class, or "" if the episode has no outcome.
export function getOutcome({ discarded, success }) {
  if (discarded) return "discarded";
  if (success == null) return "";
  return success ? "success" : "failure";
}
