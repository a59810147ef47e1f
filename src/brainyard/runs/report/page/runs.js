// The view of one run, or of several overlaid. The board and the report share it.
"use strict";

const EVALUATION = "mean_cum_eval_reward";
const LESSON = "statistics/Environment/Lesson Number/";
const FIRST_CHARTS = ["episode_length", "entropy", "explained_variance", "value_loss", "policy_loss", "steps_per_second"];
const NOT_CHARTED = /^(best|elo|mean_reward|std_reward|seconds|progress|eval_.*|.*_cum_eval_reward|extrinsic_reward)$/;
const SETTINGS = ["learning_rate", "epsilon", "beta"];
const PALETTE_SIZE = 20;
const DASHES = [undefined, [8, 4], [2, 3], [14, 4], [10, 3, 2, 3]]; // for a report with more runs than colours

function titleOf(key) {
  if (key.startsWith(LESSON)) return `Lesson: ${key.slice(LESSON.length)}`;
  if (key.startsWith("statistics/")) return key.slice("statistics/".length);
  const words = key.replaceAll("_", " ").replace(/\b(kl|rnd|gail)\b/, (word) => word.toUpperCase()).replace(/\belo\b/, "Elo");
  return words[0].toUpperCase() + words.slice(1);
}

// What a score is, by the key of the curve that it is from.
const unitOf = (key) => ({ mean_reward: "reward", total_reward: "reward" })[key] ?? titleOf(key);
const scoreText = (key, value) => number(key === "elo" && value != null ? Math.round(value) || 0 : value);
const bestText = (own) => `${unitOf(own.best_key)} ${scoreText(own.best_key, own.best[1])}`;
const failureBadge = (failure) => failure && h("span", { class: "badge bad" }, failure === "killed" ? "killed" : "failed");
const runColour = (index) => `c${index % PALETTE_SIZE}`;
const swatch = (colour) => h("i", { class: "swatch", style: { background: `var(--${colour})` } });

function lineOf(own, key, rest) {
  const curve = own.curves[key];
  return curve && { x: curve[0], y: curve[1], stepped: key.startsWith(LESSON), ...rest };
}

function evaluationLine(own, rest) {
  const [low, high] = [own.curves.eval_ci95_low, own.curves.eval_ci95_high];
  const hasBand = low?.[0].length === own.curves[EVALUATION]?.[0].length;
  return lineOf(own, EVALUATION, { ...(low && hasBand ? { low: low[1], high: high[1] } : {}), ...rest });
}

class RunsView {
  // `extras` gives what only a server can: download(run, behavior, own), replays(run, behavior) and episodes(run, behavior).
  constructor(element, extras = {}) {
    this.extras = extras;
    this.charts = new Map();
    const names = ["head", "tabs", "figures", "findings", "main", "replays", "episodes", "small", "time", "config"];
    this.parts = Object.fromEntries(names.map((name) => [name, h("div", { class: name })]));
    fill(element, Object.values(this.parts));
    DARK.addEventListener("change", () => this.view && this.show(this.view));
  }

  show(view) {
    this.view = view;
    const { runs } = view;
    const behaviors = [...new Set(runs.flatMap((run) => Object.keys(run.behaviors)))];
    if (!behaviors.includes(this.behavior)) this.behavior = behaviors[0];
    const { behavior, parts } = this;
    // Runs of one behaviour each are overlaid whatever its name.
    const areSingle = runs.every((run) => Object.keys(run.behaviors).length <= 1);
    const shown = runs
      .map((run, index) => ({ run, colour: runColour(index), dash: DASHES[Math.floor(index / PALETTE_SIZE)], name: areSingle ? Object.keys(run.behaviors)[0] : behavior }))
      .filter(({ run, name }) => Object.hasOwn(run.behaviors, name))
      .map((each) => ({ ...each, own: each.run.behaviors[each.name] }));
    const seeds = view.seeds.filter((each) => areSingle || each.behavior === behavior);

    fill(parts.head, this.heading(runs, behaviors));
    fillIfChanged(parts.tabs, [behaviors, behavior, areSingle], () => !areSingle && behaviors.map((name) => this.tab(name)));
    const figures = shown.map(({ run, own }) => [run.name, run.birth, run.ending, { ...own, curves: own.curves.seconds?.[1].at(-1) }]);
    fillIfChanged(parts.figures, [behavior, figures], () =>
      runs.length > 1 ? this.comparison(shown, seeds) : shown.map((each) => this.figures(each)),
    );
    fillIfChanged(parts.findings, runs.map((run) => [run.name, run.ending, run.findings]), () => this.findings(runs));
    this.subject = shown.map(({ run, name }) => [run.name, run.birth, name]);
    this.drawCharts(shown, seeds, runs.length > 1);
    const alone = runs.length === 1 && shown[0];
    fillIfChanged(parts.replays, alone && [this.subject, alone.run.config.target], () =>
      alone && this.extras.replays?.(alone.run, alone.name),
    );
    const evaluations = alone ? alone.run.evaluations.filter((each) => areSingle || each.behavior === alone.name) : [];
    fillIfChanged(parts.episodes, alone && [this.subject, evaluations.map((each) => [each.id, each.time])], () => {
      const served = alone && this.extras.episodes?.(alone.run, alone.name);
      return (evaluations.length > 0 || served?.tools) && new EpisodesView(evaluations, served).element;
    });
    fill(parts.time, this.time(runs));
    fillIfChanged(parts.config, runs.map((run) => [run.name, run.config, run.origin]), () => this.config(view));
  }

  heading(runs, behaviors) {
    const [run] = runs;
    const facts = runs.length > 1 ? behaviors : [behaviors.length === 1 && behaviors[0], run.config.algo, run.trainer];
    return [
      h("h2", null, runs.length > 1 ? `${runs.length} runs` : run.name),
      runs.some((each) => each.is_live) && h("span", { class: "badge" }, "live"),
      runs.length === 1 && failureBadge(run.failure),
      h("span", { class: "soft" }, behaviors.length ? facts.filter(Boolean).join(" · ") : "No records yet."),
    ];
  }

  tab(name) {
    const choose = () => {
      this.behavior = name;
      this.show(this.view);
    };
    return h("button", { "aria-pressed": String(name === this.behavior), onclick: choose }, name);
  }

  figures({ run, name, own }) {
    const last = (key) => own.curves[key]?.[1].at(-1);
    const tile = (label, value, note) => h("div", { class: "tile" }, h("small", null, label), h("b", null, value), h("small", null, note));
    const hasRivals = own.curves.elo || own.curves.training_elo;
    const latest = hasRivals ? "elo" : own.curves.mean_reward || !own.curves[EVALUATION] ? "mean_reward" : EVALUATION;
    const isEvaluated = latest === EVALUATION || (hasRivals && own.curves[EVALUATION] && (own.curves.training_elo || !own.curves.mean_reward));
    const source = last(latest) == null ? hasRivals && "not yet evaluated" : isEvaluated ? "in evaluation" : "in training";
    const against = own.against && `; reward ${number(own.against[1])} against ${own.against[0]}`;
    return h(
      "div",
      { class: "tiles" },
      own.best && tile(`Best ${unitOf(own.best_key)}`, scoreText(own.best_key, own.best[1]), [`at step ${own.best[0].toLocaleString("en")}`, against]),
      tile(hasRivals ? "Latest Elo" : "Latest reward", scoreText(latest, last(latest)), source),
      tile("Steps", COMPACT.format(own.steps), last("seconds") != null && `in ${duration(last("seconds"))}`),
      this.extras.download && h("div", { class: "tile action" }, this.extras.download(run, name, own)),
    );
  }

  comparison(shown, seeds) {
    const rows = shown.map(({ run, own, colour }) => [
      [swatch(colour), run.name],
      own.best ? bestText(own) : "–",
      own.best ? own.best[0].toLocaleString("en") : "–",
      own.steps.toLocaleString("en"),
      duration(own.curves.seconds?.[1].at(-1)),
      run.is_live ? "live" : run.failure === "error" ? "Failed." : (run.ending?.text ?? "–"),
    ]);
    const summary = ({ runs, best }) =>
      best &&
      h("p", { class: "seeds" }, `Best models of ${runs.length} seeds (${runs.join(", ")}): interquartile mean `,
        h("b", null, number(best[0])), `, with a 95 % interval of ${number(best[1])} to ${number(best[2])}.`);
    const { unlike } = this.view;
    const warning = unlike.length > 0 && h("p", { class: "problem unlike" }, `These runs differ in: ${unlike.join(", ")}. Their scores may not be comparable.`);
    return card(null, table(["Run", "Best", "At step", "Steps", "Time", "Ending"], rows), warning, seeds.map(summary));
  }

  findings(runs) {
    const notes = runs.flatMap((run) => run.findings.map((each) => findingBox(each, runs.length > 1 && run.name, each.behavior)));
    const failures = runs
      .filter((run) => run.failure)
      .map((run) => h("div", { class: "finding failure", role: "alert" }, runs.length > 1 && h("b", null, `${run.name}: `), run.ending.text));
    const ending = runs.length === 1 && !failures.length && runs[0].ending;
    const isJudged = runs.some((run) => Object.values(run.behaviors).some((own) => own.steps));
    const isHealthy = isJudged && !notes.length && !failures.length;
    return [failures, ending && h("p", { class: "ending" }, ending.text), notes, isHealthy && h("p", { class: "healthy" }, "Diagnosis found nothing wrong.")];
  }

  drawCharts(shown, seeds, isOverlay) {
    const overlay = (key) => {
      const bands = seeds.filter((each) => each.curves[key]).map(({ runs, curves }) => {
        const [x, y, low, high] = curves[key];
        const { colour } = shown.find(({ run }) => run.name === runs[0]);
        return { label: `IQM of ${runs.length} seeds`, colour: seeds.length > 1 ? colour : "ink", x, y, low, high };
      });
      const draw = key === EVALUATION && !bands.length ? evaluationLine : (own, rest) => lineOf(own, key, rest);
      const labelOf = (run) => (isOverlay ? run.name : "value");
      return [...shown.map(({ run, own, colour, dash }) => draw(own, { label: labelOf(run), colour, dash, faint: bands.length > 0 })), ...bands];
    };
    const own = shown[0]?.own ?? { curves: {} };
    const best = (key) => own.best_key === key && lineOf(own, "best", { label: "new best model", colour: "good", dots: true });
    const evaluated = own.against ? `evaluation against ${own.against[0]}` : "evaluation";
    const reward = [
      lineOf(own, "mean_reward", { label: own.curves.training_elo ? "training, in self-play" : "training", colour: "c0", faint: EVALUATION in own.curves }),
      evaluationLine(own, { label: `${evaluated}, with 95 % interval`, colour: "c1" }),
    ];
    const [paidAt, shares] = own.reward_shares ?? [[], []];
    const paid = shares.map(([label, y], index) => ({ label, colour: runColour(index), x: paidAt, y }));
    const main = isOverlay
      ? [["Elo", overlay("elo")], ["Evaluation", overlay(EVALUATION)], ["Training reward", overlay("mean_reward")]]
      : [["Elo", [lineOf(own, "elo", { label: "rating", colour: "c0" }), best("elo")]], ["Reward", [...reward, best("mean_reward")]], ["What the reward pays for, in %", paid]];
    const keys = new Set(shown.flatMap((each) => Object.keys(each.own.curves)));
    const rank = (key) => (key.startsWith(LESSON) ? -1 : FIRST_CHARTS.includes(key) ? FIRST_CHARTS.indexOf(key) : 99);
    const isFixed = (key) => SETTINGS.includes(key) && new Set(shown.flatMap((each) => each.own.curves[key]?.[1] ?? [])).size === 1;
    const isUnpaid = (key) => key.startsWith(`statistics/${REWARD_PART}`) && !shown.some((each) => each.own.curves[key]?.[1].some(Boolean));
    const small = [...keys].filter((key) => !NOT_CHARTED.test(key) && !isFixed(key) && !isUnpaid(key)).sort((a, b) => rank(a) - rank(b));
    this.place(this.parts.main, main, 280, isOverlay ? [] : own.lessons);
    this.place(this.parts.small, small.map((key) => [titleOf(key), overlay(key)]), 150, []);
  }

  place(holder, contents, height, marks) {
    const wanted = contents.map(([title, lines]) => [title, lines.filter(Boolean)]).filter(([, lines]) => lines.length);
    const charts = wanted.map(([title]) => {
      const key = `${height} ${title}`;
      if (!this.charts.has(key)) this.charts.set(key, new Chart(title, height));
      return this.charts.get(key);
    });
    fillIfChanged(holder, wanted.map(([title]) => title), () => charts.map((chart) => chart.element));
    charts.forEach((chart, index) => chart.show(this.subject, wanted[index][1], marks));
  }

  time(runs) {
    const colours = { environment: "c2", deciding: "c1", learning: "c0", evaluating: "c4" };
    const bar = (run) => {
      const parts = Object.entries(run.seconds);
      const total = parts.reduce((sum, [, seconds]) => sum + seconds, 0);
      return [
        runs.length > 1 && h("small", null, run.name),
        h("div", { class: "bar" }, parts.map(([part, seconds]) => h("i", { style: { flex: seconds / total, background: `var(--${colours[part]})` } }))),
        h("div", { class: "key" }, parts.map(([part, seconds]) =>
          h("span", null, swatch(colours[part]), `${part} ${Math.round((100 * seconds) / total)} % (${duration(seconds)})`))),
      ];
    };
    const timed = runs.filter((run) => Object.keys(run.seconds).length);
    return timed.length > 0 && card("Where the time goes", timed.map(bar));
  }

  config({ runs, differences, unlike }) {
    if (runs.length === 1) {
      const rows = Object.entries({ ...runs[0].origin, ...runs[0].config });
      return rows.length > 0 && card(null, h("details", null, h("summary", null, "Configuration"), table(null, rows)));
    }
    const rows = [...unlike, ...differences].map((key) => [key, ...runs.map((run) => run.origin[key] ?? run.config[key] ?? "–")]);
    return card("Where the configurations differ", rows.length ? table(["", ...runs.map((run) => run.name)], rows) : "Nowhere.");
  }
}
