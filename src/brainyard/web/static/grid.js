// A board of stones, with a search drawn over it. One unit is one cell.
"use strict";

const SHOWN_MOVES = 9;
const signed = (value) => `${value <= -0.005 ? "−" : value >= 0.005 ? "+" : ""}${Math.abs(value).toFixed(2)}`;

function drawGrid(position, { search, selected, onCell } = {}) {
  if (position.text != null) return h("pre", null, position.text);
  const { rows, columns, cells, last } = position;
  const centre = (cell) => [(cell % columns) + 0.5, Math.floor(cell / columns) + 0.5];
  const at = (cell, attributes, ...children) => svg("g", { transform: `translate(${centre(cell)})`, ...attributes }, children);
  const text = (y, size, content) => svg("text", { y, "font-size": size }, String(content));
  const targets = new Set(position.legal?.filter((move) => selected != null && move.from === selected).map((move) => move.to));

  const stones = cells.map((owner, cell) =>
    at(cell, { class: "cell", "data-cell": cell, "data-owner": owner, ...(onCell && { onclick: () => onCell(cell) }) },
      svg("rect", { x: -0.5, y: -0.5, width: 1, height: 1 }),
      svg("circle", { r: 0.41, class: `stone owner${owner}${cell === selected || targets.has(cell) ? " chosen" : ""}` }),
      cell === last?.to && svg("circle", { r: 0.09, class: "last" })),
  );

  const most = Math.max(...(search?.moves ?? []).map((move) => move.visits));
  const labelled = new Set();
  const candidate = (move, rank) => {
    const weight = Math.sqrt(move.visits / most);
    const style = { "--verdict": `color-mix(in oklab, var(--good) ${50 + 50 * move.value}%, var(--bad))` };
    const isLabelled = !labelled.has(move.to) && labelled.add(move.to);
    const arrow = () => {
      const [[x1, y1], [x2, y2]] = [centre(move.from), centre(move.to)];
      return svg("line", { x1, y1, x2: (x1 + 2 * x2) / 3, y2: (y1 + 2 * y2) / 3, "stroke-width": 0.03 + 0.09 * weight });
    };
    return svg("g", { class: rank ? "candidate" : "candidate first", style },
      move.from != null && arrow(),
      isLabelled && at(move.to, null, svg("circle", { r: 0.39, "fill-opacity": 0.12 + 0.45 * weight }),
        text(-0.05, 0.19, signed(move.value)), text(0.16, 0.15, move.visits)));
  };
  const visited = new Map();
  const ply = (move, index) => {
    const repeats = visited.get(move.to) ?? 0;
    visited.set(move.to, repeats + 1);
    return at(move.to, { class: `ply owner${move.player + 1}` },
      svg("g", { transform: `translate(${0.32 - 0.3 * repeats} -0.32)` }, svg("circle", { r: 0.15 }), text(0.01, 0.19, index + 1)));
  };
  return svg("svg", { class: "grid", viewBox: `-0.1 -0.1 ${columns + 0.2} ${rows + 0.2}`, role: "img", "aria-label": "The board" },
    stones, search?.moves.slice(0, SHOWN_MOVES).map(candidate), search?.line.map(ply));
}
