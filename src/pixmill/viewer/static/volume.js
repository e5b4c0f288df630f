// Three slices and a 3D picture of a scan. The page keeps the seeds and settings; the server does the rest.

import { ask, latest } from "./server.js";
import { addOptions, clamp, element, layers, mark, parts, show, showFacts, showLegend, stage } from "./widgets.js";

export function start(root) {
  const [find, controls] = parts(root);
  const scene = layers();
  const sceneNote = element("small");
  let item, scan, panes, voxel, seeds, camera;
  let dragging = false;

  const source = () => ({ item, channel: controls.channel.value });
  const growth = () => ({
    ...source(),
    seeds: seeds.flat(),
    multiplier: controls.multiplier.value,
    iterations: controls.iterations.value,
    labels: controls.labels.checked && !controls.labels.parentNode.hidden ? 1 : "",
  });

  const drawSlices = latest(async () => {
    const drawing = panes;
    const found = await ask("volume/slices", { ...growth(), voxel, window: controls.window.value });
    await Promise.all(drawing.map((pane, at) => pane.draw(found.planes[at], found.window)));
    find(".seeds").replaceChildren(...found.seeds.map((seed) => element("li", "", seed)));
    showFacts(find(".region"), found.region ?? {});
    showFacts(find(".scan"), { ...scan.facts, Cursor: found.cursor });
    showLegend(find(".legend"), found.legend);
    find(".warning").textContent = found.warning;
    find(".undo").disabled = !seeds.length;
    find(".save").disabled = !found.region;
  });

  const drawScene = latest(async () => {
    if (root.hidden) return;
    const { clientWidth, clientHeight } = scene.node;
    const scale = Math.min(dragging ? 0.4 : devicePixelRatio, 2048 / Math.max(clientWidth, clientHeight));
    const [width, height] = [clientWidth, clientHeight].map((side) => Math.max(1, Math.floor(side * scale)));
    sceneNote.textContent = dragging ? "" : "rendering…";
    try {
      await show(scene.picture, await ask("volume/frame", { ...growth(), ...camera, preset: controls.preset.value, width, height }));
      scene.node.querySelector(".error")?.remove();
    } catch (error) {
      scene.node.replaceChildren(scene.picture, element("p", "error", error.message));
    }
    sceneNote.textContent = "";
  });

  // The slices come first, so that the 3D picture never competes with them.
  const drawAll = () => drawSlices().then(drawScene);

  function slicePane(plane, at) {
    const view = stage(plane.aspect);
    const [through, ...within] = plane.axes;
    const images = { picture: view.picture, overlay: view.overlay, region: element("img", "overlay region") };
    const marks = element("div");
    view.node.append(images.region, marks);
    const slider = Object.assign(element("input"), { type: "range", max: plane.slices - 1, ariaLabel: `${plane.name} slice` });
    const note = element("small");
    const letters = [...plane.letters].map((letter, side) => element("b", `letter ${["left", "right", "top", "bottom"][side]}`, letter));
    const node = element("div", `pane plane${at} ${plane.name}`, element("h3", "", element("span", "", plane.name), note, slider), element("div", "holder", view.node, ...letters));

    async function pick(event, isSeed) {
      event.preventDefault();
      const [across, down] = view.pointAt(event);
      ({ voxel } = await ask("volume/voxel", { ...source(), plane: plane.name, slice: voxel[through], across, down }));
      if (isSeed && seeds.push(voxel) === 1) controls.labels.checked = false; // its colours could pass for the region
      return isSeed ? drawAll() : drawSlices();
    }

    function moveTo(slice) {
      voxel = voxel.with(through, clamp(slice, 0, plane.slices - 1));
      return drawSlices();
    }

    async function draw(found, window) {
      await Promise.all(Object.entries(images).map(([name, image]) => show(image, found[name])));
      // Each crosshair line has the colour of the plane that it stands for.
      const [across, down] = within.map((axis) => scan.planes.findIndex((other) => other.axes[0] === axis));
      const lines = [mark(`across plane${across}`, found.cursor), mark(`down plane${down}`, found.cursor)];
      marks.replaceChildren(...lines, ...found.seeds.map((place) => mark("seed", place)));
      slider.value = voxel[through];
      note.textContent = `${"zyx"[through]} = ${voxel[through]} · ${window}`;
    }

    view.node.onclick = (event) => pick(event, true);
    view.node.oncontextmenu = (event) => pick(event, false);
    node.onwheel = (event) => {
      event.preventDefault();
      return event.ctrlKey || moveTo(voxel[through] + Math.sign(event.deltaY));
    };
    slider.oninput = () => moveTo(slider.valueAsNumber);
    return { node, draw };
  }

  scene.node.onpointerdown = ({ pointerId }) => scene.node.setPointerCapture(pointerId);
  scene.node.onpointermove = ({ pointerId, movementX, movementY }) => {
    if (!scene.node.hasPointerCapture(pointerId)) return;
    dragging = true;
    camera.azimuth = (camera.azimuth - movementX / 2) % 360;
    camera.elevation = clamp(camera.elevation + movementY / 2, -90, 90);
    drawScene();
  };
  scene.node.onlostpointercapture = () => {
    dragging = false;
    drawScene();
  };
  scene.node.onwheel = (event) => {
    event.preventDefault();
    camera.zoom = clamp(camera.zoom / 1.15 ** Math.sign(event.deltaY), 0.2, 10);
    drawScene();
  };

  controls.window.onchange = drawSlices;
  controls.preset.onchange = drawScene;
  controls.labels.onchange = controls.multiplier.oninput = controls.iterations.oninput = drawAll;
  controls.channel.onchange = () => load(item, controls.channel.value);
  find(".undo").onclick = () => (seeds.pop(), drawAll());
  find(".save").onclick = async () => {
    const href = URL.createObjectURL(await ask("volume/mask", growth()));
    Object.assign(element("a"), { href, download: scan.mask_name }).click();
  };

  async function load(index, channel = 0) {
    scan = await ask("volume", { item: index, channel });
    [item, voxel, seeds, camera] = [index, scan.centre, [], { azimuth: 0, elevation: 10, zoom: 1 }];
    const choices = { window: scan.windows, preset: scan.presets, channel: [...Array(scan.channels).keys()] };
    for (const [name, values] of Object.entries(choices)) {
      controls[name].replaceChildren();
      addOptions(controls[name], values.map((value) => [value, value]));
    }
    controls.channel.value = channel;
    controls.labels.checked = true;
    find(".channels").hidden = scan.channels === 1;
    panes = scan.planes.map(slicePane);
    show(scene.picture, null);
    const [axial, ...others] = panes.map((pane) => pane.node);
    find("main").replaceChildren(axial, element("div", "pane scene", element("h3", "", "3D", sceneNote), scene.node), ...others);
    await drawAll();
  }

  return load;
}
