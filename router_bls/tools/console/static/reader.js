// Try a page: its boxes coloured by winner, each model's reading of a line, and the calls.
import { api } from "./api.js";
import { byId, html, legendEntry, number, svg, tint } from "./dom.js";

let file, result, offered, reading;

export function offerModels(names, usual) {
  byId("default").textContent = usual ? `none ticked: ${usual}` : "";
  if (offered === names.join()) return;
  offered = names.join();
  const ticked = chosen();
  const choices = names.map((name) => {
    const box = html("input", { type: "checkbox", value: name });
    box.checked = ticked.includes(name);
    return html("label", {}, box, name);
  });
  byId("models").replaceChildren(...choices);
}

const chosen = () => [...byId("models").querySelectorAll(":checked")].map((box) => box.value);

const modelOf = ({ model, version }) => `${model}:${version}`;

function tell(text, failed = false) {
  byId("outcome").textContent = text;
  byId("outcome").classList.toggle("bad", failed);
}

/** Runs one piece of work at a time; a newer one ends the older. */
async function attempt(work) {
  reading?.abort();
  const { signal } = (reading = new AbortController());
  try {
    await work((path) => api(path, { method: "POST", body: file, signal }));
  } catch (error) {
    if (signal.aborted) return;
    byId("result").hidden = true;
    tell(error.message, true);
  }
}

function read() {
  if (!file) return;
  tell("Reading…");
  attempt(async (post) => {
    const started = performance.now();
    result = await (await post(`read?${new URLSearchParams({ models: chosen().join() })}`)).json();
    const took = number(performance.now() - started);
    byId("page-number").replaceChildren(...result.pages.map((_, index) => html("option", {}, index + 1)));
    byId("pager").hidden = result.pages.length === 1;
    await showPage(post, 1);
    const count = result.pages.reduce((sum, page) => sum + page.lines.length, 0);
    tell(`${count} line${count === 1 ? "" : "s"} in ${took} ms${result.routing.partial ? ", partial" : ""}`);
  });
}

async function showPage(post, pageNumber) {
  const picture = await (await post(`preview?page=${pageNumber}`)).blob();
  URL.revokeObjectURL(byId("picture").src);
  byId("picture").src = URL.createObjectURL(picture);
  const { width, height, lines } = result.pages[pageNumber - 1];
  const calls = result.routing.calls.filter((call) => call.page === pageNumber);
  const models = [...new Set(result.routing.calls.map(modelOf))].sort();
  const tintOf = (each) => tint(models.indexOf(modelOf(each)));
  const drawn = lines.map((line) => drawLine(line, tintOf));
  const wins = (model) => lines.filter((line) => modelOf(line) === model).length;
  byId("boxes").setAttribute("viewBox", `0 0 ${width} ${height}`);
  byId("boxes").replaceChildren(...drawn.map(([box]) => box));
  byId("lines").replaceChildren(...drawn.map(([, entry]) => entry));
  byId("legend").replaceChildren(...models.map((model, index) => legendEntry(index, `${model} won ${wins(model)}`)));
  showCalls(calls, tintOf);
  byId("result").hidden = false;
}

function drawLine(line, tintOf) {
  const box = svg("polygon", { points: line.box.join(" "), class: tintOf(line) });
  const readings = line.candidates.map((each) =>
    html("li", { class: tintOf(each) }, html("b", {}, modelOf(each)), html("bdi", {}, each.text || "(nothing)"),
      html("span", {}, each.confidence.toFixed(2))));
  const title = html("summary", { class: tintOf(line) }, html("bdi", {}, line.text));
  const details = html("details", { name: "line" }, title, html("ul", {}, ...readings));
  details.addEventListener("toggle", () => box.classList.toggle("chosen", details.open));
  box.addEventListener("click", () => {
    details.open = true;
    title.focus();
  });
  return [box, html("li", {}, details)];
}

function showCalls(calls, tintOf) {
  const end = Math.max(1, ...calls.map((call) => call.start_ms + call.ms));
  const rows = calls.toSorted((a, b) => a.start_ms - b.start_ms).map((call) => {
    const bar = html("i");
    Object.assign(bar.style, { left: `${(100 * call.start_ms) / end}%`, width: `${(100 * call.ms) / end}%` });
    const outcome = call.status === "ok" ? `${call.rows} rows, ${number(call.ms)} ms` : call.status;
    return html("li", { class: tintOf(call) }, html("b", {}, modelOf(call)), html("div", {}, bar), html("span", {}, outcome));
  });
  byId("span").textContent = calls.length ? `0 to ${number(end)} ms, preprocessing first` : "none were needed";
  byId("timeline").replaceChildren(...rows);
}

function take(files) {
  if (!files.length) return;
  [file] = files;
  byId("file-name").textContent = file.name;
  read();
}

byId("file").addEventListener("change", (event) => take(event.target.files));
byId("models").addEventListener("change", read);
byId("page-number").addEventListener("change", (event) => attempt((post) => showPage(post, Number(event.target.value))));
document.addEventListener("paste", (event) => take(event.clipboardData.files));
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") take(event.dataTransfer.files);
  });
}
