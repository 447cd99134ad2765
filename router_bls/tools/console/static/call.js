// For a router that reads no files: its tensors, and a program that calls it.
import { api, Latest } from "./api.js";
import { chosen } from "./choice.js";
import { byId, copiesOnClick, html, offer } from "./dom.js";

const asking = new Latest();
let asked;

export function offerCall(router) {
  offer(byId("entry"), router.callable);
  byId("entry").parentElement.hidden = router.callable.length === 1;
  ask();
}

function ask() {
  const query = String(new URLSearchParams({ model: byId("entry").value, models: chosen().join() }));
  if (byId("call").hidden || query === asked) return;
  asked = query;
  asking.run(async (signal) => (await api(`call?${query}`, { signal })).json(), show, (error) => {
    asked = null; // so that the next look asks again
    show({ inputs: [], outputs: [], code: `# ${error.message}` });
  });
}

function show({ inputs, outputs, code }) {
  const row = (side) => ({ name, type, shape, optional }) =>
    html("tr", {}, html("th", { scope: "row" }, html("em", {}, optional ? "optional" : side), name), html("td", {}, type), html("td", {}, `[${shape.join(", ")}]`));
  byId("tensors").replaceChildren(...inputs.map(row("in")), ...outputs.map(row("out")));
  byId("code").textContent = code;
}

byId("entry").addEventListener("change", ask);
byId("models").addEventListener("change", ask);
copiesOnClick(byId("copy-call"), () => byId("code").textContent);
