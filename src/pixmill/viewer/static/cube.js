// A spectral cube: false colour, the label and split maps, and spectra.

import { plot } from "./plot.js";
import { ask, latest, restarting } from "./server.js";
import { addOptions, mark, parts, show, showLegend, stage } from "./widgets.js";

export function start(root, overview) {
  const [find, controls] = parts(root);
  const pickers = [controls.red, controls.green, controls.blue];
  let item, cube, views, pixel, means;

  const drawPicture = latest(async () => {
    const picture = await ask("cube/picture", { item, bands: pickers.map((picker) => picker.value) });
    await Promise.all(views.map((view) => show(view.picture, picture)));
  });

  const drawMap = restarting(async (signal) => {
    const about = (text) => (find(".about").textContent = text);
    const map = await ask(`cube/${controls.layer.value}`, { item }, { signal, waiting: about });
    about(map.about);
    find(".map h3").textContent = controls.layer.selectedOptions[0].text;
    showLegend(find(".legend"), map.legend);
    await show(views[1].overlay, map.picture);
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

  async function pick([across, down]) {
    const [row, column] = [Math.floor(down * cube.height), Math.floor(across * cube.width)];
    pixel = await ask("cube/spectrum", { item, row, column });
    for (const { node } of views) {
      node.querySelector(".seed")?.remove();
      node.append(mark("seed", [(column + 0.5) / cube.width, (row + 0.5) / cube.height]));
    }
    find(".place").textContent = pixel.title;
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
    [item, pixel, means] = [index, null, []];
    views = [...root.querySelectorAll(".holder")].map((holder) => {
      const view = stage(cube.width / cube.height);
      view.node.onclick = (event) => pick(view.pointAt(event));
      holder.replaceChildren(view.node);
      return view;
    });
    find(".name").textContent = cube.title;
    find(".place").textContent = "Click a pixel to plot its spectrum";
    pickers.forEach((picker, channel) => {
      picker.replaceChildren();
      addOptions(picker, cube.bands);
      picker.value = cube.shown[channel];
      Object.assign(picker.nextElementSibling, { max: cube.bands.length - 1, value: picker.selectedIndex });
    });
    drawPlot();
    await Promise.all([drawPicture(), ...(overview.masks ? [drawMap(), loadMeans()] : [])]);
  };
}
