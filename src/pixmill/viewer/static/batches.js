// What the model will be fed.

import { ask, restarting } from "./server.js";
import { addOptions, card, element, parts, show, showFacts, splitOptions } from "./widgets.js";

export function start(root, overview) {
  const [find, controls] = parts(root);
  let drawn = 0;

  const draw = restarting(async (signal) => {
    const status = (text) => (find(".status").textContent = text);
    status("Drawing a batch…");
    const query = { split: controls.split.value, draw: drawn++ };
    const batch = await ask("batch", query, { signal, waiting: status }).finally(() => signal.aborted || status(""));
    showFacts(find(".facts"), batch.facts);
    find(".masks").hidden = !batch.samples[0].mask;
    find(".about").textContent = batch.about;
    find(".steps").replaceChildren(...batch.steps.map((step) => element("li", "", step)));
    find(".grid").replaceChildren(...batch.samples.map((sample) => {
      const made = card(sample);
      show(made.picture, sample.picture);
      show(made.overlay, sample.mask);
      return made.node;
    }));
  });

  addOptions(controls.split, overview.splits.length ? splitOptions(overview.splits) : [["", "All"]]);
  controls.split.onchange = find(".again").onclick = draw;
  return draw;
}
