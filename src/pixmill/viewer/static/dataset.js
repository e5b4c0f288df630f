// A paged grid of the items, with their masks over them.

import { ask, restarting } from "./server.js";
import { addOptions, card, count, element, parts, show, showLegend, showPager, splitOptions } from "./widgets.js";

export function start(root, overview, open) {
  const [find, controls] = parts(root);
  const dialog = find("dialog");
  let page = 0;

  function itemCard(item, size, signal) {
    const made = card(item);
    const load = async (name, image) => show(image, await ask(name, { item: item.index, size }, { signal }));
    load("picture", made.picture).then(() => overview.masks && load("mask", made.overlay)).catch(made.fail);
    return made.node;
  }

  function enlarge(item) {
    if (overview.kind !== "photo") return open(overview.kind, item.index);
    find(".large").replaceChildren(itemCard(item, "large"));
    dialog.showModal();
  }

  const draw = restarting(async (signal) => {
    const query = { split: controls.split.value, class: controls.class.value, finding: controls.finding.value, page };
    const found = await ask("items", query, { signal, waiting: (text) => find(".pager").replaceChildren(text) });
    showPager(find(".pager"), found, turn);
    find(".findings").replaceChildren(...found.findings.map(({ severity, text }) => element("li", severity, text)));
    find(".grid").replaceChildren(...found.items.map((item) => Object.assign(itemCard(item, "small", signal), {
      tabIndex: 0,
      onclick: () => enlarge(item),
      onkeyup: (event) => event.key === "Enter" && enlarge(item),
    })));
  });

  function turn(to) {
    page = to;
    find("main").scrollTop = 0;
    return draw();
  }

  async function loadClasses() {
    const { classes } = await ask("classes", {}, { waiting: (text) => find(".legend").replaceChildren(text) });
    if (overview.masks && find(".legend").textContent) draw(); // the masks so far were coloured by their stored ids
    showLegend(find(".legend"), classes);
    addOptions(controls.class, classes.map(({ name }, id) => [id, name]));
  }

  async function check() {
    find(".check").hidden = true;
    const { codes, summary } = await ask("findings", {}, { waiting: (text) => (find(".checked").textContent = text) });
    find(".checked").textContent = summary;
    addOptions(controls.finding, codes.map(({ code, severity, findings }) => [code, `${severity}: ${code} (${count(findings)})`]));
    controls.finding.disabled = !codes.length;
  }

  find(".warning").textContent = overview.left_out;
  addOptions(controls.split, splitOptions(overview.splits));
  for (const name of ["split", "class", "finding"]) controls[name].onchange = () => turn(0);
  Object.assign(find(".check"), { hidden: overview.check_at_once, onclick: check });
  dialog.onclick = (event) => event.target.closest(".card") || dialog.close();
  return async () => {
    await Promise.all([draw(), loadClasses(), overview.check_at_once && check()]);
  };
}
