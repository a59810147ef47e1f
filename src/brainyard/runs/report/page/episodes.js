// A model's episodes as `eval` kept them, worst first. Choosing one opens it in the inspector.
"use strict";

const REWARD_PART = "Reward/";
const LISTED_STATISTICS = 6;
const percent = (share) => `${Math.round(100 * share)} %`;

function findingBox({ title, evidence, advice }, ...prefixes) {
  return h("div", { class: "finding" },
    h("b", null, [...prefixes, title].filter(Boolean).join(": ")), h("p", null, evidence), h("p", null, h("em", null, "Try: "), advice));
}

// Labelled bars. A row is [label, share from 0 to 1, text, class].
function meters(rows) {
  return h("div", { class: "meters" }, rows.map(([label, share, text, kind]) =>
    h("div", { class: kind }, h("span", null, label), h("span", { class: "meter" }, h("i", { style: { width: `${100 * share}%` } })), h("span", null, text))));
}

class EpisodesView {
  // `open(evaluation, episode)` fetches an episode. Without it, only those that came with the page can be opened.
  constructor(evaluations, { open, tools } = {}) {
    this.open = open;
    const describe = (each) => [each.player, each.step != null && `step ${each.step.toLocaleString("en")}`, each.level < 1 && `level ${each.level}`,
      ...each.settings, each.sweep && `across ${each.sweep.name}`, new Date(1000 * each.time).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" })].filter(Boolean).join(" · ");
    const choice = evaluations.length > 1
      ? h("select", { "aria-label": "Evaluation", onchange: () => this.show(evaluations[choice.selectedIndex]) }, evaluations.map((each) => h("option", null, describe(each))))
      : h("small", null, evaluations.map(describe));
    this.body = h("div", { class: "stack" });
    this.element = card(null, h("div", { class: "head" }, h("h3", null, "Episodes, worst first"), choice, tools), this.body);
    this.element.classList.add("episodes");
    if (evaluations.length) this.show(evaluations[0]);
    else fill(this.body, h("p", { class: "soft" }, "None yet. ", h("code", null, "brainyard eval"), " with this run's name keeps some too."));
  }

  show(evaluation) {
    const { score, endings, statistics, inputs, findings, sweep, worst, details } = evaluation;
    const against = score.opponent ? ` against ${score.opponent}` : "";
    const facts = [`Mean reward ${number(score.mean)}${against} in ${score.episodes.toLocaleString("en")} episodes`,
      ...Object.entries(endings).map(([name, count]) => `${count} ${name}`)];
    const largest = Object.entries(inputs).slice(0, 8);
    const means = Object.entries(statistics).map(([name, value]) => [name, number(value)]);
    const plot = sweep && new Chart(`Mean reward by ${sweep.name}, with 95 % interval`, 200, sweep.name);
    this.inspector = h("div", { class: "inspector" });
    fill(this.body,
      h("p", null, facts.join(" · ")),
      findings.map((each) => findingBox(each)),
      plot?.element,
      (largest.length > 0 || means.length > 0) && h("div", { class: "columns" },
        largest.length > 0 && h("div", { class: "overall" }, h("h4", null, "Inputs that matter most"), meters(largest.map(([name, share]) => [name, share, percent(share)]))),
        means.length > 0 && h("div", null, h("h4", null, "Statistics"), h("div", { class: "listing" }, table(null, means)))),
      this.listing(evaluation),
      !this.open && h("small", null, `This file holds the ${Object.keys(details).length} worst. The board opens the others of a run.`),
      this.inspector);
    plot?.show(evaluation.id, [{ label: "reward", colour: "c1", x: sweep.values, y: sweep.scores.map((each) => each.mean),
      low: sweep.scores.map((each) => each.ci95[0]), high: sweep.scores.map((each) => each.ci95[1]) }], []);
    const first = worst.find((row) => row.episode in details);
    if (first) this.choose(evaluation, first);
  }

  listing(evaluation) {
    const { worst, sweep, details } = evaluation;
    const names = [...new Set(worst.flatMap((row) => Object.keys(row.statistics)))].slice(0, LISTED_STATISTICS);
    const opener = (row) => this.open || row.episode in details
      ? h("button", { "aria-pressed": "false", "data-episode": row.episode, onclick: () => this.choose(evaluation, row) }, `Open ${row.episode}`)
      : row.episode;
    const rows = worst.map((row) => [opener(row), number(row.return), row.length.toLocaleString("en"), row.ending, ...(sweep ? [number(row.sweep)] : []),
      ...names.map((name) => number(row.statistics[name] ?? (name.startsWith(REWARD_PART) ? 0 : null))), row.seed ?? "–", row.agent]);
    return h("div", { class: "listing list" }, table(["Episode", "Return", "Length", "Ending", ...(sweep ? [sweep.name] : []), ...names, "Seed", "Agent"], rows));
  }

  async choose(evaluation, row) {
    const holder = this.inspector;
    const chosen = (this.chosen = {});
    for (const button of this.body.querySelectorAll("[data-episode]")) button.ariaPressed = String(Number(button.dataset.episode) === row.episode);
    fill(holder, h("p", { "aria-busy": "true" }, `Playing episode ${row.episode} again…`));
    try {
      const details = evaluation.details[row.episode] ?? (await this.open(evaluation, row.episode));
      if (chosen === this.chosen) new Inspector(holder, row, details);
    } catch (error) {
      if (chosen === this.chosen) fill(holder, h("p", { class: "problem", role: "alert" }, error.message));
    }
  }
}
