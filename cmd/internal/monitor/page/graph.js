// Draws dependencies from left to right: what is needed comes before what needs it.

import { element, labelTones, printable } from "./page.js";

const maxNodes = 300;
const box = { width: 196, height: 44 };
const gap = { x: 56, y: 12 };

// place gives each node a column, one past its deepest need, and a row near its needs. A cycle is cut where it closes.
function place(nodes) {
  const byKey = new Map(nodes.map((node) => [node.key, node])), depths = new Map();
  const depthOf = (key) => {
    if (!depths.has(key)) {
      depths.set(key, -1);
      depths.set(key, Math.max(-1, ...byKey.get(key).needs.filter((need) => byKey.has(need)).map(depthOf)) + 1);
    }
    return depths.get(key);
  };
  const columns = [], places = new Map();
  for (const node of nodes) (columns[depthOf(node.key)] ??= []).push(node);
  columns.forEach((column, x) => {
    const wanted = (node) => {
      const rows = node.needs.filter((need) => depths.get(need) < x).map((need) => places.get(need).y);
      return rows.length ? Math.floor(rows.reduce((a, b) => a + b) / rows.length) : 0;
    };
    let y = -1;
    for (const node of column.toSorted((a, b) => wanted(a) - wanted(b))) {
      y = Math.max(y + 1, wanted(node));
      places.set(node.key, { y, left: x * (box.width + gap.x), top: y * (box.height + gap.y), node });
    }
  });
  return places;
}

const toneOf = (node) => labelTones[node.label] ?? "wait";
const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);

// An arrow that skips a column runs between two rows, so that it never seems to end at a box on its way.
function arrow(from, to) {
  const [x1, y1, x2, y2] = [from.left + box.width, from.top + box.height / 2, to.left - 2, to.top + box.height / 2];
  const curve = (x, y, toX, toY) => `C${(x + toX) / 2} ${y} ${(x + toX) / 2} ${toY} ${toX} ${toY}`;
  const lane = to.top + box.height + gap.y / 2;
  let route = curve(x1, y1, x2, y2);
  if (x2 < x1) route = `h12V${lane}H${x2 - 10}V${y2}H${x2}`;
  else if (x2 - x1 > gap.x) route = `${curve(x1, y1, x1 + gap.x, lane)}H${x2 - gap.x}${curve(x2 - gap.x, lane, x2, y2)}`;
  const path = svg("path");
  path.setAttribute("class", toneOf(from.node));
  path.setAttribute("d", `M${x1} ${y1}${route}m-6 -4l6 4l-6 4`);
  return path;
}

// drawGraph takes nodes with a key, kind, name, label and the keys that they need. A click calls choose with the name.
export function drawGraph(nodes, choose) {
  const places = place(nodes.slice(0, maxNodes)), arrows = svg("svg"), graph = element("div", "graph", arrows);
  let width = 0, height = 0;
  for (const at of places.values()) {
    const { node } = at;
    const button = element("button", toneOf(node), element("bdi", "name", node.name), element("small", "", `${node.kind} \u00b7 ${node.label}`));
    button.title = printable(node.needs.length ? `${node.key} needs ${node.needs.join(", ")}` : node.key);
    button.addEventListener("click", () => choose(node.name));
    Object.assign(button.style, { left: `${at.left}px`, top: `${at.top}px`, width: `${box.width}px`, height: `${box.height}px` });
    graph.append(button);
    arrows.append(...node.needs.filter((need) => places.has(need)).map((need) => arrow(places.get(need), at)));
    [width, height] = [Math.max(width, at.left + box.width), Math.max(height, at.top + box.height)];
  }
  Object.assign(graph.style, { width: `${width}px`, height: `${height}px` });
  return element("div", "", graph, nodes.length > maxNodes && element("p", "quiet", `and ${nodes.length - maxNodes} more`));
}
