// Draws graphs as SVG. dagre places the boxes.

/** More boxes than this cannot be read, and take long to place. */
const MOST_BOXES = 60;
const [LETTER, LINE, PADDING, MOST_LETTERS] = [7.3, 17, 8, 26];
const LEAST_SCALE = 0.7;

/** Text is only ever added as text. */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const address = (id, column) => "#" + [id, column].filter(Boolean).map(encodeURIComponent).join("/");
const shortened = (text) => (text.length > MOST_LETTERS ? "…" + text.slice(1 - MOST_LETTERS) : text);
const titleOf = (node) => (["origin", "consumer"].includes(node.layer) ? node.name : node.id);

function place(boxes, edges, inLayers) {
  const graph = new dagre.graphlib.Graph().setGraph({ rankdir: "LR", nodesep: 12, ranksep: 30, edgesep: 6 });
  for (const box of boxes) {
    box.texts = [titleOf(box.node).replace(/^.*\//, "").replace(/\{.*\}/, "*"), ...(box.lines ?? [])].map(shortened);
    const width = Math.max(...box.texts.map((text) => text.length)) * LETTER + 2 * PADDING;
    graph.setNode(box.node.id, Object.assign(box, { width, height: box.texts.length * LINE + PADDING }));
  }
  // Heavy edges, and an unseen box before all others, keep each layer in a column of its own.
  const columns = [...new Set(["origin", "bronze", "silver", "gold"].filter((layer) => boxes.some((box) => box.node.layer === layer)))];
  if (inLayers) graph.setNode("start", { width: 0, height: 0 });
  for (const { node } of inLayers ? boxes : []) {
    const column = columns.indexOf(node.layer);
    if (column >= 0 && !edges.some((edge) => edge.to === node.id)) graph.setEdge("start", node.id, { minlen: column + 1, weight: 50 });
  }
  for (const edge of edges) graph.setEdge(edge.from, edge.to, Object.assign(edge, { weight: edge.to.startsWith("gold") ? 1 : 20 }));
  dagre.layout(graph);
}

/** Level at both ends, and through the points that keep it clear of other boxes. */
function curve(edge, boxes) {
  const [from, to] = [edge.from, edge.to].map((id) => boxes.find((box) => box.node.id === id));
  const between = edge.points.slice(2, -2).filter((_, place) => place % 2 === 0);
  const points = [{ x: from.x + from.width / 2, y: from.y }, ...between, { x: to.x - to.width / 2, y: to.y }];
  const bend = (end, start) => `C${(start.x + end.x) / 2},${start.y} ${(start.x + end.x) / 2},${end.y} ${end.x},${end.y}`;
  return points.map((point, place) => (place ? bend(point, points[place - 1]) : `M${point.x},${point.y}`)).join("");
}

function drawBox({ node, texts, x, y, width, height, mark }) {
  const [left, top] = [x - width / 2, y - height / 2];
  const line = (text, row) => svg("text", { x: left + PADDING, y: top + (row + 1) * LINE, class: row ? "" : "title" }, text);
  const parts = [svg("title", {}, titleOf(node)), svg("rect", { x: left, y: top, width, height, rx: 5 }), texts.map(line)];
  return svg(node.details ? "a" : "g", { href: node.details && address(node.id), class: `${node.layer} ${mark ?? ""}` }, parts);
}

function figure(label, boxes, edges, inLayers) {
  place(boxes, edges, inLayers);
  const points = [...edges.flatMap((edge) => edge.points), ...boxes];
  const [[left, right], [top, bottom]] = [["x", "width"], ["y", "height"]].map(([axis, size]) => {
    const reach = (point) => (point[size] ?? 0) / 2 + 4;
    return [Math.min(...points.map((point) => point[axis] - reach(point))), Math.max(...points.map((point) => point[axis] + reach(point)))];
  });
  const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 7, markerHeight: 7, markerUnits: "userSpaceOnUse", orient: "auto" };
  const [width, height] = [right - left, bottom - top];
  const drawing = svg(
    "svg",
    { viewBox: `${left} ${top} ${width} ${height}`, style: `width: clamp(${width * LEAST_SCALE}px, 100%, ${width}px)` },
    svg("marker", arrow, svg("path", { d: "M0,0 8,4 0,8" })),
    edges.map((edge) => svg("path", { d: curve(edge, boxes), class: `edge ${edge.mark ?? ""}`, "marker-end": "url(#arrow)" })),
    boxes.map(drawBox),
  );
  return html("figure", { "aria-label": label, tabindex: "0" }, drawing);
}

/** The first of `ids` that fit. With a `path` from `pathOf`, that is lit and the rest is dimmed. */
function lineageFigure(ids, chosen, path) {
  const shown = new Set(ids.filter((id) => nodes.has(id)).slice(0, MOST_BOXES));
  const boxes = [...shown].map((id) => {
    const node = nodes.get(id);
    const lines = node.columns.length ? (path?.get(id) ?? []).map((name) => name ?? "(its rows)") : [];
    const listed = lines.length > 6 ? [...lines.slice(0, 5), `and ${lines.length - 5} more`] : lines;
    return { node, lines: listed, mark: id === chosen ? "chosen" : path && !path.has(id) ? "dim" : "" };
  });
  const carries = (from, to) =>
    path.get(from)?.some((name) => path.get(to)?.some((next) => columnLinks.next("down", columnId(from, name)).has(columnId(to, next))));
  const edges = [...shown].flatMap((from) =>
    [...tableLinks.next("down", from)].filter((to) => shown.has(to)).map((to) => ({ from, to, mark: path && (carries(from, to) ? "lit" : "dim") })),
  );
  const isCut = ids.length > MOST_BOXES;
  return [figure("Lineage", boxes, edges, true), isCut && html("p", { class: "note" }, `The nearest ${shown.size} of ${ids.length} are drawn.`)];
}

/** A table in the middle, with its dimensions on both sides. */
function starFigure(node) {
  const dimensions = [...new Set(references(node).map((column) => column.references.table))].slice(0, MOST_BOXES);
  const box = (table, mark) => {
    const names = table.details.columns.map((column) => column.name);
    return { node: table, mark, lines: names.length > 8 ? [...names.slice(0, 7), `and ${names.length - 7} more`] : names };
  };
  const edges = dimensions.map((id, place) => (place % 2 ? { from: node.id, to: id } : { from: id, to: node.id }));
  const drawn = figure(`The star of ${node.name}`, [box(node, "chosen"), ...dimensions.map((id) => box(nodes.get(id)))], edges, false);
  for (const edge of drawn.querySelectorAll(".edge")) edge.removeAttribute("marker-end");
  return drawn;
}
