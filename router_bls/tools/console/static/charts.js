// The arms of a split or a shadow, over time.
import { clock, html, number, percent, svg, tint } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [260, 120, 40, 8, 100];
const MEASURES = [
  { key: "share", title: "Share", format: percent, least: 1 },
  { key: "errors", title: "Errors", format: percent, least: 0.1 },
  { key: "ms", title: "Mean ms", format: number, least: 1 },
  { key: "agreement", title: "Agreement", format: percent, least: 1 },
];

export const charts = (arms, points) => html("div", { class: "charts" }, ...MEASURES.map((measure) => chart(measure, arms, points)));

function chart({ key, title, format, least }, arms, points) {
  const series = arms.map((arm) => points.map((point) => point.arms[arm]?.[key]));
  const values = series.flat().filter((value) => value != null);
  if (!values.length) return "";
  const most = roundedUp(Math.max(least, ...values));
  const end = points.at(-1).time;
  const span = Math.max(30, end - points[0].time);
  const x = (index) => WIDTH - 4 - ((end - points[index].time) / span) * (WIDTH - 4 - LEFT);
  const y = (value) => BOTTOM - (value / most) * (BOTTOM - TOP);
  const grid = [0, most / 2, most].flatMap((value) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 5, y: y(value) + 3, "text-anchor": "end" }, format(value)),
  ]);
  const times = [svg("text", { x: LEFT, y: HEIGHT - 5 }, clock(end - span)), svg("text", { x: WIDTH, y: HEIGHT - 5, "text-anchor": "end" }, clock(end))];
  const lines = series.map((values, index) => {
    // A stretch with no traffic is a gap, and a lone point a dot.
    const steps = values.map((value, at) => (value == null ? "" : values[at - 1] == null ? `M${x(at) - 2} ${y(value)}h2` : `L${x(at)} ${y(value)}`));
    return svg("path", { d: steps.join(""), class: tint(index) });
  });
  const last = series.flatMap((values, index) => {
    const value = values.findLast((each) => each != null);
    return value == null ? [] : [`${arms[index]} ${format(value)}`];
  });
  const picture = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title}, latest: ${last.join(", ")}` }, ...grid, ...times, ...lines);
  return html("figure", {}, html("figcaption", {}, title), picture);
}

function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 10].find((step) => step * power >= value);
}
