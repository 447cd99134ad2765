// The routes that a trial asks for.
import { byId, html } from "./dom.js";

let offered;

export const chosen = () => [...byId("models").querySelectorAll(":checked")].map((box) => box.value);

export function offerModels(router) {
  const names = router.takes_choice ? router.names : [];
  byId("choice").hidden = !names.length;
  byId("default").textContent = router.default ? `none ticked: ${router.default}` : "";
  if (offered?.name === router.name && offered.names === names.join()) return;
  const ticked = offered?.name === router.name ? chosen() : [];
  offered = { name: router.name, names: names.join() };
  // With no default route, a call must name one.
  if (router.revision && !router.default && !names.some((name) => ticked.includes(name))) ticked.push(names[0]);
  const choices = names.map((name) => {
    const box = html("input", { type: "checkbox", value: name });
    box.checked = ticked.includes(name);
    return html("label", {}, box, name);
  });
  byId("models").replaceChildren(...choices);
}
