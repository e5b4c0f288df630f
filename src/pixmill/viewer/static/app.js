// The page's frame: tabs, the error bar, and starting each view when it is first shown.

import { ask } from "./server.js";
import { count } from "./widgets.js";

const problem = document.querySelector("#problem");
const views = {};

problem.onclick = () => (problem.hidden = true);
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason.name !== "AbortError") Object.assign(problem, { textContent: event.reason.message, hidden: false });
});

for (const output of document.querySelectorAll("label > output")) {
  const slider = output.nextElementSibling;
  const update = () => {
    output.value = slider.value;
    if (slider.name === "opacity") slider.closest("section").style.setProperty("--opacity", slider.value);
  };
  slider.addEventListener("input", update);
  update();
}

/** Show a view, and in it an item if one is given. */
async function open(overview, name, item) {
  problem.hidden = true;
  for (const tab of document.querySelectorAll("[role=tab]")) {
    tab.ariaSelected = tab.dataset.view === name;
    document.getElementById(tab.dataset.view).hidden = tab.dataset.view !== name;
  }
  const first = !views[name];
  const go = (...where) => open(overview, ...where);
  views[name] ??= import(`./${name}.js`).then((view) => view.start(document.getElementById(name), overview, go));
  const load = await views[name];
  if (first || item !== undefined) await load(item ?? overview.first);
}

async function start() {
  const overview = await ask("overview");
  document.title = `${overview.name} · pixmill`;
  document.querySelector("#source").textContent = overview.name + (overview.items > 1 ? ` · ${count(overview.items)} items` : "");
  document.body.dataset.kind = overview.kind;
  document.body.style.setProperty("--shape", overview.aspect);
  for (const node of document.querySelectorAll(".masks")) node.hidden = !overview.masks;
  for (const name of overview.views) {
    Object.assign(document.querySelector(`[data-view=${name}]`), { hidden: false, onclick: () => open(overview, name) });
  }
  await open(overview, overview.views[0]);
}

start();
