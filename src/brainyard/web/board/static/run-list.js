// The list of runs, beside the view of those that are chosen. The choice lives in the address.
"use strict";

class RunsPage {
  constructor(element) {
    this.list = h("ul", { class: "run-list" });
    this.filter = h("input", { type: "search", placeholder: "Filter runs", "aria-label": "Filter runs", oninput: () => this.drawList() });
    this.missing = h("p", { class: "problem" });
    const shown = h("div", { class: "stack" });
    this.stage = h("div", { class: "stack" }, this.missing, shown);
    this.empty = h("div", { class: "card empty", hidden: true });
    this.view = new RunsView(shown, { download: downloadLink, replays: replaysCard, episodes: episodeTools });
    fill(element, h("aside", null, this.filter, this.list, h("small", null, "Tick runs to overlay them.")), this.stage, this.empty);
  }

  async update({ runs, folder }, parameters) {
    this.runs = runs;
    const asked = parameters.getAll("run");
    // With no run in the address, the first of the list is taken, and stays when newer ones come.
    this.wanted = asked.length ? asked : runs.length ? (this.wanted ?? [runs[0].name]) : undefined;
    const exists = (name) => runs.some((run) => run.name === name);
    const gone = this.wanted?.filter((name) => !exists(name)) ?? [];
    this.chosen = this.wanted?.filter(exists) ?? [];
    this.drawList();
    const missing = `There is no run ${gone.map((name) => `'${name}'`).join(" or ")} in ${folder}`;
    fill(this.missing, gone.length > 0 && `${missing}.`);
    if (this.chosen.length) await this.load(this.chosen);
    else if (gone.length) this.showInstead(missing, "It may have been deleted or renamed.");
    else this.showInstead(`No runs in ${folder} yet`, ["Start one, and it appears here: ", h("code", null, "brainyard train balance")]);
  }

  // The server reads a huge file a piece at each request, so this asks on until the next update takes over.
  async load(chosen) {
    const view = await ask(`view?${new URLSearchParams([...chosen.map((name) => ["run", name]), ["stamp", this.stamp ?? ""]])}`);
    if (chosen !== this.chosen) return;
    if (view.reading) {
      this.showInstead(`Reading ${view.reading}…`, h("progress", { value: view.share }));
      this.load(chosen).catch(() => {}); // the next update reports it
      return;
    }
    this.stage.hidden = false;
    this.empty.hidden = true;
    this.stamp = view.stamp;
    if (view.runs) this.view.show(view);
  }

  showInstead(title, words) {
    this.stage.hidden = true;
    fill(this.empty, h("h2", null, title), h("p", null, words)).hidden = false;
  }

  drawList() {
    const words = this.filter.value.toLowerCase();
    const rows = this.runs
      .filter((run) => run.name.toLowerCase().includes(words))
      .map((run) => [run.name, run.is_live, run.failure, describeRun(run), this.chosen.indexOf(run.name)]);
    fillIfChanged(this.list, [rows, this.chosen], () => rows.map((row) => this.row(...row)));
  }

  row(name, isLive, failure, description, index) {
    const address = (names) => `#runs?${new URLSearchParams(names.map((each) => ["run", each]))}`;
    const toggled = index < 0 ? [...this.chosen, name] : this.chosen.filter((each) => each !== name);
    const toggle = (event) => (toggled.length ? (location.hash = address(toggled)) : event.preventDefault());
    const style = { "accent-color": `var(--${runColour(Math.max(index, 0))})` };
    return h("li", { class: index >= 0 && "chosen" },
      h("input", { type: "checkbox", checked: index >= 0, "aria-label": `Overlay ${name}`, onclick: toggle, style }),
      h("a", { href: address([name]) }, h("b", null, name), isLive && h("span", { class: "badge" }, "live"), failureBadge(failure), h("small", null, description)));
  }
}

function describeRun({ behaviors, trainer }) {
  const all = Object.values(behaviors);
  const [own] = all;
  const steps = `${COMPACT.format(all.reduce((sum, each) => sum + each.steps, 0))} steps`;
  const merit = all.length > 1 ? `${all.length} behaviours` : own?.best ? `best ${bestText(own)}` : null;
  return [steps, merit, trainer !== "Brainyard" && trainer].filter(Boolean).join(" · ");
}

function downloadLink(run, behavior, { models }) {
  const which = ["best", "latest"].find((each) => models.includes(each));
  const href = `api/model?${new URLSearchParams({ run: run.name, behavior, which })}`;
  return [
    which ? h("a", { class: "button primary", href, download: true }, `Download ${which} model`) : h("small", null, "No model yet."),
    which === "latest" && h("small", null, "brainyard keep-best finds the best."),
  ];
}
