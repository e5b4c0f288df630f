// A spectral cube: false colour, the label and split maps, and spectra.

import { plot } from "./plot.js";
import { ask, latest, restarting } from "./server.js";
import { addOptions, mark, parts, show, showLegend, stage } from "./widgets.js";

export function start(root, overview) {
  const [find, controls] = parts(root);
  const pickers = [controls.red, controls.green, controls.blue];
  let item, cube, view, pixel, means;

  const drawPicture = latest(async () => {
    await show(view.picture, await ask("cube/picture", { item, bands: pickers.map((picker) => picker.value) }));
  });

  const drawMap = restarting(async (signal) => {
    const about = (text) => (find(".about").textContent = text);
    const layer = overview.masks && controls.layer.value;
    const map = layer ? await ask(`cube/${layer}`, { item }, { signal, waiting: about }) : { legend: [], about: "" };
    about(map.about);
    showLegend(find(".legend"), map.legend);
    await show(view.overlay, map.picture);
  });

  const loadMeans = restarting(async (signal) => {
    const about = (text) => (find(".means").textContent = text);
    const found = await ask("cube/means", { item }, { signal, waiting: about });
    means = found.means;
    about(found.about);
    drawPlot();
  });

  function drawPlot() {
    if (!cube || root.hidden) return;
    const lines = means.map((mean) => ({ ...mean, kind: mean.id === pixel?.id ? "own" : pixel ? "faint" : "mean" }));
    lines.sort((a, b) => (a.kind === "own") - (b.kind === "own"));
    if (pixel) lines.push({ name: "This pixel", colour: "#fff", values: pixel.values, kind: "pixel" });
    plot(find(".plot"), cube.positions, lines, [cube.axis, "Value"]);
  }

  async function pick(event) {
    const [across, down] = view.pointAt(event);
    const [row, column] = [Math.floor(down * cube.height), Math.floor(across * cube.width)];
    pixel = await ask("cube/spectrum", { item, row, column });
    view.node.querySelector(".seed")?.remove();
    view.node.append(mark("seed", [(column + 0.5) / cube.width, (row + 0.5) / cube.height]));
    find(".pixel").textContent = pixel.title;
    drawPlot();
  }

  for (const picker of pickers) {
    const slider = picker.nextElementSibling;
    picker.onchange = () => ((slider.value = picker.selectedIndex), drawPicture());
    slider.oninput = () => ((picker.selectedIndex = slider.value), drawPicture());
  }
  controls.layer.onchange = drawMap;
  new ResizeObserver(drawPlot).observe(find(".plot"));

  return async (index) => {
    cube = await ask("cube", { item: index });
    [item, pixel, means, view] = [index, null, [], stage(cube.width / cube.height)];
    view.node.onclick = pick;
    find(".holder").replaceChildren(view.node);
    find(".name").textContent = cube.title;
    find(".pixel").textContent = "Click a pixel to plot its spectrum";
    pickers.forEach((picker, channel) => {
      picker.replaceChildren();
      addOptions(picker, cube.bands);
      picker.value = cube.shown[channel];
      Object.assign(picker.nextElementSibling, { max: cube.bands.length - 1, value: picker.selectedIndex });
    });
    drawPlot();
    await Promise.all([drawPicture(), drawMap(), overview.masks && loadMeans()]);
  };
}
