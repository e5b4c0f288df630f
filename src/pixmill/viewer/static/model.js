// A trained model: its answer for a dropped picture, and its predictions, worst first.

import { ask, restarting } from "./server.js";
import { addOptions, card, element, parts, percent, show, showFacts, showLegend, showPager, splitOptions } from "./widgets.js";

export function start(root, overview) {
  const [find, controls] = parts(root);
  let page = 0;
  let upload;

  function bar({ name, colour, probability }) {
    const meter = Object.assign(element("progress"), { value: probability });
    meter.style.setProperty("--colour", colour);
    return element("div", "probability", element("span", "", name), element("b", "", percent(probability)), meter);
  }

  const predict = restarting(async (signal) => {
    const say = (...nodes) => find(".answer").replaceChildren(...nodes);
    if (upload.size > overview.upload_limit) return say(element("p", "error", overview.too_large));
    say(element("p", "hint", "Predicting…"));
    try {
      const answer = await ask("model/predict", { name: upload.name }, { method: "POST", body: upload, signal });
      const made = card(answer);
      say(made.node, ...answer.probabilities.map(bar));
      await Promise.all([show(made.picture, answer.picture), show(made.overlay, answer.mask)]);
    } catch (error) {
      if (!signal.aborted) say(element("p", "error", error.message));
    }
  });

  /** One card for a picture's class, or a card for each of its masks. */
  function cards(item, signal) {
    const picture = item.picture ?? ask("picture", { item: item.index, size: "small" }, { signal });
    return Object.entries(item.masks ?? { "": null }).map(([title, mask]) => {
      const made = card(title === "Labels" ? { name: item.name, label: title } : item);
      if (item.truth) made.node.lastChild.append(element("small", "", item.truth));
      made.node.classList.toggle("wrong", Boolean(item.wrong));
      if (item.error) made.fail(new Error(item.error));
      Promise.resolve(picture).then((source) => Promise.all([show(made.picture, source), show(made.overlay, mask)])).catch(made.fail);
      return made.node;
    });
  }

  const draw = restarting(async (signal) => {
    const status = (text) => find(".pager").replaceChildren(text);
    find(".grid").replaceChildren();
    const found = await ask("model/predictions", { split: controls.split.value, page }, { signal, waiting: status });
    showPager(find(".pager"), found, turn);
    if (found.facts.Right) find(".total").append(", worst first");
    showFacts(find(".facts"), found.facts);
    showLegend(find(".legend"), found.classes);
    find(".grid").classList.toggle("pairs", found.items.some((item) => item.masks?.Labels));
    find(".grid").replaceChildren(...found.items.map((item) => element("div", "result", ...cards(item, signal))));
  });

  function turn(to) {
    page = to;
    return draw();
  }

  find(".upload").hidden = overview.kind === "volume";
  const take = (file) => file && ((upload = file), predict());
  find(".drop input").onchange = ({ target }) => take(target.files[0]);
  root.ondragover = (event) => event.preventDefault();
  root.ondrop = (event) => (event.preventDefault(), take(event.dataTransfer.files[0]));

  addOptions(controls.split, [...splitOptions(overview.splits), ["", "All"]]);
  controls.split.value = ["test", "val"].find((name) => overview.splits.some((split) => split.name === name)) ?? "";
  controls.split.onchange = () => turn(0);
  return draw;
}
