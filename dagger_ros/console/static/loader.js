// Keeps fetched data up to date, with at most one request in progress.
import { events, state } from "./connection.js";

// Any accepted command may have changed the run.
let acceptedCommandCount = 0;
events.addEventListener("accepted", () => acceptedCommandCount++);

// `update(dependencies)` calls `load` if they have changed, and then `onLoaded`.
export function createLoader(load, onLoaded) {
  let loadedKey = null;
  let isLoading = false;
  return {
    value: null,
    error: "",
    async update(dependencies) {
      const key = JSON.stringify([dependencies, acceptedCommandCount]);
      if (state.link !== "open") loadedKey = null;
      if (isLoading || key === loadedKey || state.link !== "open") return;
      isLoading = true;
      try {
        this.value = await load();
        this.error = "";
      } catch (error) {
        this.error = error.message;
      }
      loadedKey = key;
      isLoading = false;
      onLoaded();
    },
  };
}
