// The routes, a row for each name and for everything under it.
import { byId, html, number, percent } from "./dom.js";

export function showRoutes(routes, usual) {
  const rows = routes.flatMap((entry) => {
    const name = [html("b", {}, entry.name), entry.name === usual ? html("em", {}, "default") : ""];
    return [row(name, 0, entry), ...branch(entry.tree, 1)];
  });
  byId("tree").replaceChildren(...rows);
}

function branch(node, depth) {
  const name = [node.when ? html("em", {}, node.when) : "", node.route];
  return [row(name, depth, node), ...node.branches.flatMap((each) => branch(each, depth + 1))];
}

function row(name, depth, { rate, ms, errors, breaker }) {
  const title = html("th", { scope: "row" }, ...name);
  title.style.setProperty("--depth", depth);
  const figures = rate ? [number(rate), ms ? number(ms) : "", percent(errors)] : [rate === 0 ? "–" : "", "", ""];
  const cells = figures.map((text, column) => html("td", { class: column === 2 && errors ? "bad" : "" }, text));
  const state = breaker ? html("span", { class: `breaker ${breaker}` }, breaker) : "";
  return html("tr", { class: depth ? "" : "entry" }, title, ...cells, html("td", {}, state));
}
