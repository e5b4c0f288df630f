// Pieces that the views share. Text only ever goes in as text nodes, never as HTML.

export function element(tag, className = "", ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** A view's `find(selector)`, and its form controls by name. */
export function parts(root) {
  const controls = Object.fromEntries([...root.querySelectorAll("[name]")].map((node) => [node.name, node]));
  return [(selector) => root.querySelector(selector), controls];
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const count = (number) => number.toLocaleString("en");
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export function addOptions(select, pairs) {
  for (const [value, text] of pairs) select.add(new Option(text, value));
}

export const splitOptions = (splits) => splits.map(({ name, items }) => [name, items > 1 ? `${name} (${count(items)})` : name]);

export function swatch(colour) {
  const node = element("i", "swatch");
  node.style.background = colour;
  return node;
}

export function showLegend(list, entries) {
  list.replaceChildren();
  for (const { name, colour, note = "" } of entries) {
    list.append(element("li", "", swatch(colour), element("span", "", name), element("small", "", note)));
  }
}

export function showFacts(list, facts) {
  list.replaceChildren(...Object.entries(facts).flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]));
}

/** Put a PNG (a Blob or a data URL) in an <img>, or empty it for null. Resolves once it can be painted. */
export async function show(image, source) {
  if (image.src.startsWith("blob:")) URL.revokeObjectURL(image.src);
  image.hidden = !source;
  if (!source) return image.removeAttribute("src");
  image.src = source instanceof Blob ? URL.createObjectURL(source) : source;
  await image.decode().catch(() => {}); // it rejects when a newer picture has taken its place
  image.classList.toggle("blocky", 3 * image.naturalWidth < image.clientWidth);
}

/** A picture under a see-through overlay. */
export function layers() {
  const [picture, overlay] = [element("img", "picture"), element("img", "overlay")];
  for (const image of [picture, overlay]) Object.assign(image, { alt: "", hidden: true, draggable: false });
  return { node: element("div", "layers", picture, overlay), picture, overlay };
}

/** Layers of a given width over height that zoom with Ctrl + scroll. `pointAt` gives a pointer's place in them, 0 to 1. */
export function stage(aspect) {
  const made = layers();
  made.node.classList.add("stage");
  made.node.style.setProperty("--aspect", aspect);
  const pointAt = ({ clientX, clientY }) => {
    const box = made.node.getBoundingClientRect();
    return [(clientX - box.left) / box.width, (clientY - box.top) / box.height].map((at) => clamp(at, 0, 0.999999));
  };
  let zoom = 1;
  made.node.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    if (zoom === 1) made.node.style.transformOrigin = pointAt(event).map((share) => `${100 * share}%`).join(" ");
    zoom = clamp(zoom / 1.2 ** Math.sign(event.deltaY), 1, 16);
    made.node.style.setProperty("--zoom", zoom);
  };
  return { ...made, pointAt };
}

export function mark(className, [across, down]) {
  const node = element("i", className);
  node.style.setProperty("--x", `${100 * across}%`);
  node.style.setProperty("--y", `${100 * down}%`);
  return node;
}

export function card({ name, label, colour, note }) {
  const made = layers();
  const title = element("span", "file", element("bdi", "", name));
  title.title = name;
  const line = element("span", "label", ...(colour ? [swatch(colour)] : []), element("b", "", label ?? ""), element("small", "", note ?? ""));
  const node = element("figure", "card", made.node, element("figcaption", "", title, line));
  const fail = (error) => error.name === "AbortError" || node.querySelector(".error") || made.node.append(element("p", "error", error.message));
  return { ...made, node, fail };
}

export function showPager(bar, { page, pages, total }, turn) {
  const button = (text, to) => Object.assign(element("button", "", text), { disabled: to < 0 || to >= pages, onclick: () => turn(to) });
  const box = Object.assign(element("input"), { type: "number", min: 1, max: pages, value: page + 1, ariaLabel: "Page" });
  box.onchange = () => box.value && box.reportValidity() && turn(box.value - 1);
  const text = `${count(total)} item${total === 1 ? "" : "s"}`;
  bar.replaceChildren(element("span", "total", text), button("Previous", page - 1), box, `of ${count(pages)}`, button("Next", page + 1));
}
