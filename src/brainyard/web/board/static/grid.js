// A board of stones, with a search drawn over it. One unit is one cell.
"use strict";

const SHOWN_MOVES = 9;
const OWNERS = ["empty", "red", "yellow"];
const signed = (value) => `${value <= -0.005 ? "−" : value >= 0.005 ? "+" : ""}${Math.abs(value).toFixed(2)}`;

function drawGrid(position, { search, selected, cursor, onCell } = {}) {
  if (position.text != null) return h("pre", null, position.text);
  const { rows, columns, cells, last, winning, column_names: columnNames = [], row_names: rowNames = [] } = position;
  const centre = (cell) => [(cell % columns) + 0.5, Math.floor(cell / columns) + 0.5];
  const at = (cell, attributes, ...children) => svg("g", { transform: `translate(${centre(cell)})`, ...attributes }, children);
  const text = (y, size, content) => svg("text", { y, "font-size": size }, String(content));
  const targets = new Set(position.legal?.filter((move) => selected != null && move.from === selected).map((move) => move.to));

  const playable = (cell) => {
    const column = columnNames[cell % columns];
    const name = rowNames.length ? column + rowNames[Math.floor(cell / columns)] : `column ${column}`;
    const label = `${name}, ${OWNERS[cells[cell]]}${cell === selected ? ", selected" : ""}`;
    return { id: `cell-${cell}`, role: "button", "aria-label": label, onclick: () => onCell(cell) };
  };
  const stones = cells.map((owner, cell) =>
    at(cell, { class: cell === cursor ? "cell cursor" : "cell", "data-cell": cell, "data-owner": owner, ...(onCell && playable(cell)) },
      svg("rect", { x: -0.5, y: -0.5, width: 1, height: 1, rx: 0.15 }),
      svg("circle", { r: 0.41, class: `stone owner${owner}${cell === selected || targets.has(cell) ? " chosen" : ""}` }),
      winning.includes(cell) && svg("circle", { r: 0.41, class: "winning" }),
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

  const size = 0.04 * Math.max(rows, columns); // so that names are as large on any board
  const [left, below] = [rowNames, columnNames].map((names) => (names.length ? 1.5 * size : 0));
  const coordinate = (x, y, name) => svg("text", { class: "coordinate", x, y, "font-size": size }, name);
  const viewBox = `${-0.1 - left} -0.1 ${columns + 0.2 + left} ${rows + 0.2 + below}`;
  return svg("svg", { class: "grid", viewBox, role: onCell ? "group" : "img", "aria-label": "The board" },
    columnNames.map((name, column) => coordinate(column + 0.5, rows + below / 2, name)),
    rowNames.map((name, row) => coordinate(-left / 2, row + 0.5, name)),
    stones, search?.moves.slice(0, SHOWN_MOVES).map(candidate), search?.line.map(ply));
}
