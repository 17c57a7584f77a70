"use strict";

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const LINE_WIDTH = 1.8;
const cellOf = (column, method) => column.cells.find((cell) => cell.method === method.name);

const stroke = (method, points) =>
  svg("polyline", {
    points, fill: "none", stroke: method.colour, "stroke-width": LINE_WIDTH,
    "stroke-dasharray": method.dash.map((length) => length * LINE_WIDTH).join(" "),
  });

const marker = (method, x, y, ...children) =>
  svg("polygon", { points: method.marker, fill: method.colour, transform: `translate(${x} ${y})` }, ...children);

function named(method) {
  const swatch = svg("svg", { width: 30, height: 14, "aria-hidden": true }, stroke(method, "0,7 30,7"), marker(method, 15, 7));
  return html("span", { class: "named" }, swatch, method.name);
}

/** Round values that enclose `low` and `high`. */
function ticks(low, high) {
  const span = high - low || Math.abs(high) || 1;
  const power = 10 ** Math.floor(Math.log10(span / 6));
  const step = power * [1, 2, 5, 10].find((factor) => span / (factor * power) <= 7);
  const first = Math.floor(low / step);
  const count = Math.max(Math.ceil(high / step) - first, 1) + 1;
  return Array.from({ length: count }, (_, index) => Number(((first + index) * step).toPrecision(10)));
}

/** Lines with bands where the view has severities, otherwise points with bars. */
function chart(view, methods, { label, width, intervals }) {
  const height = Math.min(420, Math.max(280, width * 0.5));
  const [left, right, top, bottom] = [48, width - 14, 30, height - 42];
  const reach = (cell) => (intervals && cell.margin) || 0;
  const cells = methods.map((method) => view.columns.map((column) => cellOf(column, method)));
  const drawn = cells.flat().filter((cell) => cell?.mean != null);
  if (!drawn.length) return html("p", { class: "note" }, "There is no finite value to draw.");

  const means = drawn.map((cell) => cell.mean);
  const [least, most] = [Math.min(...means), Math.max(...means)];
  // Few seeds give bands that would flatten the lines, so those run off the edge.
  const ends = (side) => drawn.map((cell) => cell.mean + side * Math.min(reach(cell), (most - least) / 4 || Infinity));
  const levels = ticks(Math.max(Math.min(...ends(-1)), least < 0 ? -Infinity : 0), Math.max(...ends(1)));
  const y = (value) => bottom - ((value - levels[0]) / (levels.at(-1) - levels[0])) * (bottom - top);
  const frame = { x: 0, y: top - 5, width, height: bottom - top + 10 };
  const places = view.severities ?? view.columns.map((_, index) => index);
  const slot = (right - left) / (places.at(-1) - places[0] + 1);
  const x = (index) => left + (places[index] - places[0] + 0.5) * slot;

  const series = methods.map((method, rank) => {
    const aside = view.severities ? 0 : (rank - (methods.length - 1) / 2) * Math.min(16, (slot * 0.8) / methods.length);
    const points = cells[rank]
      .map((cell, index) => ({ cell, x: x(index) + aside, column: view.columns[index] }))
      .filter(({ cell }) => cell?.mean != null);
    const edge = (side) => points.map((point) => [point.x, y(point.cell.mean + side * reach(point.cell))]);
    const [upper, lower] = [edge(1), edge(-1)];
    const band = { points: [...upper, ...[...lower].reverse()].join(" "), fill: method.colour, opacity: 0.12, "pointer-events": "none" };
    const lines = view.severities
      ? [svg("polygon", band), stroke(method, edge(0).join(" "))]
      : upper.map((end, index) => stroke({ ...method, dash: [] }, `${end} ${lower[index]}`));
    const marks = points.map(({ cell, x, column }) =>
      marker(method, x, y(cell.mean), svg("title", {}, `${method.name}, ${column.name}: ${cell.text} ${cell.spread}`)));
    return svg("g", { class: "series" }, ...lines, ...marks);
  });

  const text = (x, y, anchor, words) => svg("text", { x, y, "text-anchor": anchor }, words);
  const names = view.columns.map(({ name }) => name.replace(/ \(\d+ sets\)$/, ""));
  const every = view.severities ? Math.ceil((7.5 * Math.max(...names.map((name) => name.length))) / slot) : 1;
  const room = Math.max(Math.floor((slot * every) / 7), 2);
  const fitted = (name) => (name.length > room ? `${name.slice(0, room - 1)}…` : name);
  return svg(
    "svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${label}: ${view.name}` },
    ...levels.flatMap((level) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(level), y2: y(level) }),
      text(left - 8, y(level) + 4, "end", level),
    ]),
    ...names.flatMap((name, index) => (index % every ? [] : [text(x(index), bottom + 18, "middle", fitted(name))])),
    text(4, 14, "start", label), text((left + right) / 2, height - 4, "middle", view.name),
    svg("svg", { ...frame, viewBox: Object.values(frame).join(" ") }, ...series),
  );
}
