// A line plot in SVG.

const MARGIN = { left: 64, right: 14, top: 10, bottom: 44 };

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Round ticks over the values, and where a value falls between two pixel positions. */
function axis(values, from, to, margin) {
  const known = values.filter((value) => value !== null);
  const [least, most] = [Math.min, Math.max].map((pick) => known.reduce((a, b) => pick(a, b), known[0] ?? 0));
  const room = most > least ? margin * (most - least) : 1;
  const [low, high] = [least - room, most + room];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 8));
  const step = unit * [1, 2, 5, 10].find((factor) => (high - low) / (unit * factor) <= 9);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => Number(((first + i) * step).toPrecision(12)));
  return { ticks, at: (value) => from + ((value - low) / (high - low)) * (to - from) };
}

/** Draw `lines` ({name, colour, values, kind}) against `xs`. A null value breaks its line. */
export function plot(holder, xs, lines, [xTitle, yTitle]) {
  const { clientWidth: width, clientHeight: height } = holder;
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const x = axis(xs, left, right, 0);
  const y = axis(lines.flatMap((line) => line.values), bottom, top, 0.04);
  const text = (words, attributes) => shape("text", { "text-anchor": "middle", ...attributes }, String(words));
  const path = (values) => values.map((value, i) => {
    if (value === null) return "";
    return `${i && values[i - 1] !== null ? "L" : "M"}${x.at(xs[i]).toFixed(1)} ${y.at(value).toFixed(1)}h0`;
  }).join("");
  holder.replaceChildren(shape("svg", { width, height, role: "img", "aria-label": "Spectra" },
    ...x.ticks.flatMap((tick) => [shape("path", { class: "rule", d: `M${x.at(tick)} ${top}V${bottom}` }), text(tick, { x: x.at(tick), y: bottom + 18 })]),
    ...y.ticks.flatMap((tick) => [shape("path", { class: "rule", d: `M${left} ${y.at(tick)}H${right}` }), text(tick, { x: left - 8, y: y.at(tick) + 4, "text-anchor": "end" })]),
    text(xTitle, { x: (left + right) / 2, y: height - 6 }),
    text(yTitle, { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)` }),
    ...lines.map(({ name, colour, values, kind }) => shape("path", { class: `line ${kind}`, stroke: colour, d: path(values) }, shape("title", {}, name))),
  ));
}
