// Loads, evictions and waits of the models on demand.
import { byId, counted, html, number, update } from "./dom.js";

export function showDemand(demand) {
  byId("demand").hidden = !demand;
  if (!demand) return;
  const loaded = `${counted(demand.loaded, "model")} loaded, in ${number(demand.bytes / 1e6)} MB`;
  byId("room").textContent = demand.waiting ? `${loaded}; ${demand.waiting} waiting` : loaded;
  update(byId("loads"), demand.models.map(row));
}

function row({ model, loads, failed, load_ms, evictions, waits, wait_ms }) {
  const count = (value, kind = "") => html("td", { class: kind }, value.toLocaleString("en"));
  const mean = (ms) => html("td", {}, number(ms));
  const cells = [count(loads), count(failed, failed ? "bad" : ""), mean(load_ms), count(evictions), count(waits), mean(wait_ms)];
  return html("tr", {}, html("th", { scope: "row" }, model), ...cells);
}
