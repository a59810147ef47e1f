// An episode's values, rewards and actions, in lanes above one another. It is drawn once, and only its cursor moves.
"use strict";

const LANE_PIXELS = 44;
const MAX_ACTION_LANES = 4;

// Rows of float32 by decision. Where not every decision has one, the nearest earlier row stands in.
class Table {
  constructor({ width, at, data }) {
    const text = atob(data);
    const bytes = new Uint8Array(text.length);
    for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
    Object.assign(this, { width, at, numbers: new Float32Array(bytes.buffer) });
  }

  indexOf(decision) {
    return this.at ? latestIndex(this.at, decision) : decision;
  }

  row(decision) {
    const index = this.indexOf(decision);
    return this.numbers.subarray(index * this.width, (index + 1) * this.width);
  }
}

function latestIndex(sorted, value) {
  let [low, high] = [0, sorted.length - 1];
  while (low < high) {
    const middle = (low + high + 1) >> 1;
    if (sorted[middle] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

function rangeOf(numbers, ...more) {
  let [low, high] = [Math.min(...more), Math.max(...more)];
  for (const each of numbers) [low, high] = [Math.min(low, each), Math.max(high, each)];
  return [low, high];
}

class Timeline {
  constructor(episode, seek) {
    this.length = episode.length;
    this.lanes = this.lanesOf(episode).map(([label, draw]) => ({ label, draw, canvas: h("canvas") }));
    this.cursor = h("i", { class: "cursor" });
    const drag = (event) => {
      const box = this.element.getBoundingClientRect();
      if (event.buttons) seek(Math.floor(((event.clientX - box.left) / box.width) * this.length));
    };
    const grab = (event) => {
      this.element.setPointerCapture(event.pointerId);
      drag(event);
    };
    this.element = h("div", { class: "timeline", onpointerdown: grab, onpointermove: drag },
      this.lanes.map(({ label, canvas }) => [h("small", null, label), canvas]),
      episode.falls.map((at) => h("i", { class: "fall", style: { left: this.placeOf(at) } })), this.cursor);
    new ResizeObserver(() => this.draw()).observe(this.element);
    DARK.addEventListener("change", () => this.draw());
  }

  placeOf(decision) {
    return `${(100 * (decision + 0.5)) / this.length}%`;
  }

  show(decision) {
    this.cursor.style.left = this.placeOf(decision);
  }

  // A lane is a label, and a function that gives the [colour, low, high] bands of one column of pixels, from 0 to 1.
  lanesOf({ values, rewards, probabilities, spreads, continuous, actions }) {
    const curve = (name, table, colour, ...reach) => {
      const [low, high] = rangeOf(table.numbers, ...reach);
      const scaled = (value) => (high > low ? (value - low) / (high - low) : 0.5);
      const draw = (first, last) => [[colour, ...rangeOf(table.numbers.subarray(table.indexOf(first), table.indexOf(last) + 1), ...reach).map(scaled)]];
      return [`${name}, ${number(low)} to ${number(high)}`, draw];
    };
    let end = 0;
    const branches = probabilities?.width ? actions.branches.map((size, branch) => {
      const start = (end += size) - size;
      const draw = (first) => {
        let sum = 0;
        return [...probabilities.row(first).subarray(start, start + size)].map((share, choice) => share > 0.002 && [runColour(choice), sum, (sum += share)]).filter(Boolean);
      };
      return [`Probabilities${actions.branches.length > 1 ? ` in branch ${branch}` : ""}`, draw];
    }) : [];
    const controls = actions.ranges.map(([low, high], index) => {
      const scaled = (value) => (value - low) / (high - low || 1);
      const draw = (first) => {
        const taken = scaled(continuous.row(first)[index]);
        const [, under, over] = spreads?.row(first).subarray(3 * index) ?? [];
        return [spreads && ["line", scaled(under), scaled(over)], ["c4", taken, taken]].filter(Boolean);
      };
      return [`Continuous action ${index}${spreads ? ", with its spread" : ""}`, draw];
    });
    return [values && curve("Value", values, "c0"), curve("Reward", rewards, "c2", 0), ...[...branches, ...controls].slice(0, MAX_ACTION_LANES)].filter(Boolean);
  }

  draw() {
    const width = Math.round(this.element.clientWidth * devicePixelRatio);
    const [height, least] = [LANE_PIXELS * devicePixelRatio, 2 * devicePixelRatio];
    const colours = {};
    for (const { canvas, draw } of width ? this.lanes : []) {
      const context = Object.assign(canvas, { width, height }).getContext("2d");
      for (let x = 0; x < width; x++) {
        const first = Math.floor((x * this.length) / width);
        for (const [colour, low, high] of draw(first, Math.max(first, Math.floor(((x + 1) * this.length) / width) - 1))) {
          context.fillStyle = colours[colour] ??= colourOf(colour);
          context.fillRect(x, (1 - high) * (height - least), 1, (high - low) * (height - least) + least);
        }
      }
    }
  }
}
