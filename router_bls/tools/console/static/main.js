import { api, Locked } from "./api.js";
import { showSplits } from "./charts.js";
import { byId, html } from "./dom.js";
import { offerModels } from "./reader.js";
import { showRoutes } from "./tree.js";

const LOOK_MS = 2000;

function warn(problems) {
  const box = byId("problems");
  if (box.textContent === problems.join("")) return; // or a screen reader would repeat them
  box.replaceChildren(...problems.map((problem) => html("p", {}, problem)));
}

async function look() {
  try {
    const state = await (await api("state")).json();
    byId("unlock").hidden = true;
    byId("status").textContent = `revision ${state.revision} · ${state.replicas} replica${state.replicas === 1 ? "" : "s"}`;
    warn(state.problems);
    offerModels(state.names, state.default);
    showRoutes(state.routes, state.default);
    showSplits(state.splits);
  } catch (error) {
    const locked = error instanceof Locked;
    byId("unlock").hidden = !locked;
    byId("status").textContent = locked ? "Locked" : "Not connected";
    if (!locked) warn(["The console is not answering."]);
    else warn(sessionStorage.getItem("token") ? ["That is not the token."] : []);
  }
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  look();
});

for (;;) {
  await look();
  await new Promise((wake) => setTimeout(wake, LOOK_MS));
}
