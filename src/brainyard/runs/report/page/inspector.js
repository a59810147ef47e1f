// One episode, decision by decision: the picture, what the agent saw, what it thought, and what it did.
"use strict";

const PLAYING_RATE = 15; // decisions a second, unless the episode would then take over LONGEST_PLAY seconds
const LONGEST_PLAY = 40;
const SHOWN_NUMBERS = 96;
const SHOWN_CHOICES = 12;
const SHOWN_INPUTS = 8;

// Pictures by decision, of which `at` gives the latest.
function framesOf(byDecision) {
  const decisions = Object.keys(byDecision).map(Number);
  return decisions.length > 0 && { at: (now) => [(now = decisions[latestIndex(decisions, now)]), byDecision[now]] };
}

class Inspector {
  constructor(element, row, details) {
    const tableOf = (given) => given && new Table(given);
    const { actions } = details;
    const episode = (this.episode = { ...details, falls: details.falls ?? [], frames: framesOf(details.frames) });
    for (const key of ["values", "rewards", "probabilities", "spreads", "influences"]) episode[key] = tableOf(details[key]);
    for (const key of ["legal", "discrete", "continuous"]) episode[key] = tableOf(actions[key]);
    this.sensors = details.observations.map((each) => ({ ...each, table: tableOf(each.table), frames: each.frames && framesOf(each.frames), image: h("img", { alt: each.name }) }));

    const seek = (decision) => {
      this.setPlaying(false);
      this.show(decision);
    };
    this.timeline = new Timeline(episode, seek);
    this.slider = h("input", { type: "range", min: 0, max: episode.length - 1, "aria-label": "Decision", oninput: () => seek(Number(this.slider.value)) });
    this.toggle = h("button", { onclick: () => this.setPlaying(!this.playing) }, "Play");
    this.parts = Object.fromEntries(["now", "picture", "choices", "mattered", "seen"].map((name) => [name, h("div", { class: name })]));
    this.image = h("img", { alt: "The game at this decision" });
    const { now, picture, choices, mattered, seen } = this.parts;
    const replayed = details.replayed_return != null && ` Played again, it returned ${number(details.replayed_return)}.`;
    fill(element,
      h("h3", null, `Episode ${row.episode}`),
      h("p", { class: "soft" }, `It returned ${number(row.return)}, and was ${row.ending}.`, replayed, details.notes.map((note) => ` ${note}`)),
      h("div", { class: "columns" }, episode.frames && picture,
        h("div", null, h("h4", null, "What it chose"), choices, episode.influences && [h("h4", null, "Which inputs mattered"), mattered]),
        h("div", null, h("h4", null, "What it saw"), seen)),
      h("div", { class: "transport" }, this.toggle, this.slider), now, this.timeline.element,
      episode.falls.length > 0 && h("div", { class: "falls" }, h("small", null, "The value fell most after decision"),
        episode.falls.map((at) => h("button", { onclick: () => seek(at) }, at.toLocaleString("en")))));
    this.show(0);
  }

  setPlaying(isPlaying) {
    const { length } = this.episode;
    const playing = (this.playing = isPlaying && { from: this.decision < length - 1 ? this.decision : 0, since: performance.now() });
    this.toggle.textContent = isPlaying ? "Pause" : "Play";
    const advance = () => {
      if (this.playing !== playing || !this.slider.isConnected) return;
      const due = playing.from + Math.floor(((performance.now() - playing.since) / 1000) * Math.max(PLAYING_RATE, length / LONGEST_PLAY));
      if (due !== this.decision) this.show(due);
      if (due >= length - 1) this.setPlaying(false);
      else requestAnimationFrame(advance);
    };
    if (isPlaying) advance();
  }

  show(wanted) {
    const { episode, parts } = this;
    const at = (this.slider.value = this.decision = Math.max(0, Math.min(wanted, episode.length - 1)));
    const fact = (label, value) => h("span", { "data-fact": label }, `${label} `, h("b", null, value));
    this.timeline.show(at);
    fill(parts.now, fact("Decision", at.toLocaleString("en")), episode.values && fact("Value", number(episode.values.row(at)[0])), fact("Reward", number(episode.rewards.row(at)[0])));
    if (episode.frames) {
      const [drawnAt, frame] = episode.frames.at(at);
      const isImage = /^data:image\/\w+;base64,[\w+/]/.test(frame.slice(0, 30));
      fill(parts.picture, isImage ? this.withSource(this.image, frame) : h("pre", null, frame), this.age(drawnAt));
    }
    fill(parts.choices, this.branches(at), this.controls(at));
    if (episode.influences) fill(parts.mattered, this.mattered(at));
    fill(parts.seen, this.sensors.map((sensor) => h("div", { class: "sensor" }, h("b", null, sensor.name), this.reading(sensor, at))));
  }

  withSource(image, source) {
    if (image.shown !== source) image.src = image.shown = source;
    return image;
  }

  age(decision) {
    return h("small", { class: "age" }, decision != null && decision !== this.decision && `As at decision ${decision.toLocaleString("en")}`);
  }

  branches(at) {
    const { actions, legal, discrete, probabilities } = this.episode;
    let end = 0;
    return actions.branches.map((size, branch) => {
      const start = (end += size) - size;
      const [mask, shares, taken] = [legal.row(at).subarray(start), probabilities?.width ? probabilities.row(at).subarray(start) : null, discrete.row(at)[branch] - actions.starts[branch]];
      const weight = (choice) => 4 * (choice === taken) + 2 * mask[choice] + (shares?.[choice] ?? 0);
      const shown = [...Array(size).keys()].sort((a, b) => weight(b) - weight(a)).slice(0, SHOWN_CHOICES).sort((a, b) => a - b);
      const rows = shown.map((choice) => [[swatch(runColour(choice)), `Action ${choice + actions.starts[branch]}`], shares?.[choice] ?? Number(choice === taken),
        !mask[choice] ? "masked" : shares ? `${(100 * shares[choice]).toFixed(1)} %` : "", !mask[choice] ? "masked" : choice === taken && "taken"]);
      return [actions.branches.length > 1 && h("small", null, `Branch ${branch}`), meters(rows), this.age(legal.at?.[legal.indexOf(at)])];
    });
  }

  controls(at) {
    const { actions, continuous, spreads } = this.episode;
    const rows = actions.ranges.map(([low, high], index) => {
      const place = (value) => Math.max(0, Math.min(100, (100 * (value - low)) / (high - low || 1)));
      const taken = continuous.row(at)[index];
      const [, under, over] = spreads?.row(at).subarray(3 * index) ?? [];
      return h("div", null, h("span", null, `Continuous ${index}`),
        h("span", { class: "meter" },
          spreads && h("i", { class: "spread-band", style: { left: `${place(under)}%`, width: `${place(over) - place(under)}%` } }),
          h("i", { class: "tick", style: { left: `${place(taken)}%` } })),
        h("span", null, taken.toFixed(2), spreads && h("small", null, ` (${under.toFixed(2)} to ${over.toFixed(2)})`)));
    });
    return rows.length > 0 && h("div", { class: "meters controls-taken" }, rows);
  }

  mattered(at) {
    const { inputs, influences } = this.episode;
    const sizes = influences.row(at);
    const largest = [...sizes.keys()].sort((a, b) => sizes[b] - sizes[a]).slice(0, SHOWN_INPUTS);
    return [meters(largest.map((index) => [inputs[index], Math.min(1, sizes[index]), sizes[index].toFixed(2)])), this.age(influences.at?.[influences.indexOf(at)])];
  }

  reading({ table, frames, image, rays, shape }, at) {
    if (frames) {
      const [drawnAt, frame] = frames.at(at);
      return [this.withSource(image, frame), this.age(drawnAt)];
    }
    const values = table.row(at);
    const label = (index) => (shape.length > 1 ? `${Math.floor(index / shape[1])}, ${index % shape[1]}` : index);
    const numbers = () => h("div", { class: "numbers" }, Array.from(values.subarray(0, SHOWN_NUMBERS), (value, index) => h("span", null, h("small", null, label(index)), number(value))),
      values.length > SHOWN_NUMBERS && h("small", null, `and ${values.length - SHOWN_NUMBERS} more`));
    return [rays ? this.fan(rays, values.subarray(values.length - rays.count * rays.tags)) : numbers(), this.age(table.at?.[table.indexOf(at)])];
  }

  // The agent looks upwards. A ray ends where it has hit something, in the colour of that tag.
  fan({ count, tags, field_of_view: angle }, readings) {
    const ray = (index) => {
      const own = [...readings.subarray(index * tags, (index + 1) * tags)];
      const nearness = Math.max(0, ...own);
      const direction = Math.PI / 2 + ((index + 0.5) / count - 0.5) * angle;
      const [x, y] = [(1 - nearness) * Math.cos(direction), (nearness - 1) * Math.sin(direction)];
      const colour = `var(--${nearness ? runColour(own.indexOf(nearness)) : "line"})`;
      return [svg("line", { x2: x, y2: y, stroke: colour }), nearness > 0 && svg("circle", { cx: x, cy: y, r: 0.05, fill: colour })];
    };
    const below = angle > Math.PI ? 1.1 : 0.1;
    return [svg("svg", { class: "fan", viewBox: `-1.1 -1.1 2.2 ${1.1 + below}`, role: "img", "aria-label": "Its rays" }, [...Array(count).keys()].map(ray), svg("circle", { r: 0.06, fill: "var(--ink)" })),
      h("div", { class: "key" }, [...Array(tags).keys()].map((tag) => h("small", null, swatch(runColour(tag)), `tag ${tag}`)))];
  }
}
