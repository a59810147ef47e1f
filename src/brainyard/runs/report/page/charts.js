// A line chart. A line is {label, colour, x, y}, and may have `low` and `high`, `dots`, `dash`, `faint` or `stepped`.
"use strict";

const DARK = matchMedia("(prefers-color-scheme: dark)");
const STEP_INCREMENTS = [...Array(13).keys()].flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power));
const AXIS_DIGIT_PIXELS = 6.5;

function colourOf(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

class Chart {
  // `across` names what lies along the x axis, if that is not the step.
  constructor(title, height, across) {
    this.height = height;
    this.across = across;
    this.area = h("div", { class: "plot" });
    this.element = card(title, this.area);
    this.element.dataset.chart = title;
    new ResizeObserver(() => this.plot?.setSize({ width: this.area.clientWidth, height })).observe(this.area);
  }

  // A zoom lasts while the `subject` is the same. `marks` are the steps at which a lesson began.
  show(subject, lines, marks) {
    const tables = lines.map((line) => (line.low ? [line.x, line.y, line.low, line.high] : [line.x, line.y]));
    const data = uPlot.join(tables);
    const layout = JSON.stringify([subject, DARK.matches, lines.map((line) => [line.label, line.colour, !line.low, line.x.length > 1])]);
    this.marks = marks;
    this.element.dataset.points = data[0].length;
    if (layout === this.layout) {
      this.plot.setData(data, !this.isZoomed);
      if (this.isZoomed) this.plot.redraw();
      return;
    }
    this.plot?.destroy();
    this.layout = layout;
    this.isZoomed = false;
    this.plot = new uPlot(this.options(lines), data, this.area);
  }

  options(lines) {
    const { across } = this;
    const series = [{ label: across ?? "step", value: (_, x) => (x == null ? "" : across ? number(x) : Math.round(x).toLocaleString("en")) }];
    const bands = [];
    for (const line of lines) {
      const colour = colourOf(line.colour);
      series.push({
        label: line.label,
        stroke: line.faint ? `${colour}70` : colour,
        width: line.faint ? 1 : 2,
        dash: line.dash,
        paths: line.dots ? () => null : line.stepped ? uPlot.paths.stepped({ align: 1 }) : undefined,
        points: { show: Boolean(line.dots || across) || line.x.length === 1, size: 9, fill: colour, stroke: colourOf("card") },
        value: (_, value) => (value == null ? "" : number(value)),
      });
      if (!line.low) continue;
      const edge = { width: 0, class: "edge", points: { show: false } };
      bands.push({ series: [series.length + 1, series.length], fill: `${colour}28` });
      series.push({ ...edge }, { ...edge });
    }
    const axis = {
      stroke: colourOf("soft"),
      font: "11px system-ui, sans-serif",
      grid: { stroke: colourOf("line"), width: 1 },
      ticks: { show: false },
    };
    return {
      width: this.area.clientWidth,
      height: this.height,
      padding: [8, 14, 0, 0],
      series,
      bands,
      scales: { x: { time: false, range: ({ data: [steps] }, min, max) => (steps.length > 1 ? [min, max] : [0, steps[0] || 1]) } },
      axes: [
        { ...axis, size: 28, space: roomForStep, ...(across ? {} : { incrs: STEP_INCREMENTS }), values: (_, ticks) => axisLabels(ticks, 1e3) },
        { ...axis, size: roomForLabels, values: (_, ticks) => axisLabels(ticks, 1e5) },
      ],
      cursor: { y: false, points: { show: false }, dataIdx: nearestPoint },
      hooks: {
        draw: [(plot) => this.drawMarks(plot)],
        setScale: [(plot) => (this.isZoomed = plot.scales.x.min > plot.data[0][0] || plot.scales.x.max < plot.data[0].at(-1))],
      },
    };
  }

  drawMarks({ ctx, bbox, valToPos }) {
    ctx.save();
    ctx.strokeStyle = ctx.fillStyle = colourOf("soft");
    ctx.lineWidth = uPlot.pxRatio;
    ctx.textAlign = "left";
    ctx.setLineDash([4 * uPlot.pxRatio, 4 * uPlot.pxRatio]);
    for (const step of this.marks) {
      const x = valToPos(step, "x", true);
      if (x < bbox.left || x > bbox.left + bbox.width) continue;
      ctx.beginPath();
      ctx.moveTo(x, bbox.top);
      ctx.lineTo(x, bbox.top + bbox.height);
      ctx.stroke();
    }
    ctx.restore();
  }
}

// In a deep zoom, steps are written out in full.
function roomForStep(_, axis, min, max) {
  return max - min < max / 50 ? 95 : 60;
}

function roomForLabels(_, labels) {
  return Math.max(52, ...(labels ?? []).map((label) => 10 + AXIS_DIGIT_PIXELS * label.length));
}

// Lines have their points at different steps, so the legend shows each one's nearest.
function nearestPoint(plot, series, index) {
  const values = plot.data[series];
  for (let away = 0; index != null && away < values.length; away++) {
    for (const at of [index - away, index + away]) if (values[at] != null) return at;
  }
  return index;
}
