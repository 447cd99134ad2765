// Each arm of each split, over time.
import { byId, html, legendEntry, number, percent, svg, tint } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [260, 120, 40, 8, 100];
const MEASURES = [
  { key: "share", title: "Share", format: percent, least: 1 },
  { key: "ms", title: "Mean ms", format: number, least: 1 },
  { key: "errors", title: "Errors", format: percent, least: 0.1 },
  { key: "agreement", title: "Agreement", format: percent, least: 1 },
];

export function showSplits(splits) {
  const panels = Object.entries(splits).map(([name, points]) => panel(name, points));
  const none = html("p", { class: "quiet" }, "These routes have no split or shadow. One shows here as soon as it is applied.");
  byId("charts").replaceChildren(...(panels.length ? panels : [none]));
}

function panel(name, points) {
  const arms = [...new Set(points.flatMap((point) => Object.keys(point.arms)))];
  const legend = html("ul", { class: "legend" }, ...arms.map((arm, index) => legendEntry(index, arm)));
  const charts = MEASURES.map((measure) => chart(measure, arms, points));
  return html("article", {}, html("div", { class: "under" }, html("h3", {}, name), legend), html("div", { class: "charts" }, ...charts));
}

function chart({ key, title, format, least }, arms, points) {
  const series = arms.map((arm) => points.map((point) => point.arms[arm]?.[key]));
  const most = roundedUp(Math.max(least, ...series.flat().filter((value) => value != null)));
  const end = points.at(-1).time;
  const span = Math.max(30, end - points[0].time);
  const x = (index) => WIDTH - 4 - ((end - points[index].time) / span) * (WIDTH - 4 - LEFT);
  const y = (value) => BOTTOM - (value / most) * (BOTTOM - TOP);
  const grid = [0, most / 2, most].flatMap((value) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 5, y: y(value) + 3, "text-anchor": "end" }, format(value)),
  ]);
  const ago = span < 120 ? `${Math.round(span)} s ago` : `${Math.round(span / 60)} min ago`;
  const times = [svg("text", { x: LEFT, y: HEIGHT - 5 }, ago), svg("text", { x: WIDTH, y: HEIGHT - 5, "text-anchor": "end" }, "now")];
  const lines = series.map((values, index) => {
    // A stretch with no traffic is a gap, and a lone point a dot.
    const steps = values.map((value, at) => (value == null ? "" : `${values[at - 1] == null ? "M" : "L"}${x(at)} ${y(value)}h0`));
    return svg("path", { d: steps.join(""), class: tint(index) });
  });
  const now = series.flatMap((values, index) => (values.at(-1) == null ? [] : [[index, format(values.at(-1))]]));
  const label = `${title} now: ${now.map(([index, text]) => `${arms[index]} ${text}`).join(", ") || "no figure"}`;
  const caption = html("figcaption", {}, title, html("ul", { class: "legend", "aria-hidden": true }, ...now.map((each) => legendEntry(...each))));
  return html("figure", {}, caption, svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label }, ...grid, ...times, ...lines));
}

function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 10].find((step) => step * power >= value);
}
