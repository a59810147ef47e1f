// The list of runs, beside the view of those that are chosen. The choice lives in the address.
"use strict";

class RunsPage {
  constructor(element) {
    this.list = h("ul", { class: "run-list" });
    this.filter = h("input", { type: "search", placeholder: "Filter runs", "aria-label": "Filter runs", oninput: () => this.drawList() });
    this.stage = h("div", { class: "stack" });
    this.empty = h("div", { class: "card empty", hidden: true });
    this.view = new RunsView(this.stage, { download: downloadLink, replays: replaysCard });
    fill(element, h("aside", null, this.filter, this.list, h("small", null, "Tick runs to overlay them.")), this.stage, this.empty);
  }

  async update({ runs, folder }, parameters) {
    this.runs = runs;
    const exists = (name) => runs.some((run) => run.name === name);
    const asked = parameters.getAll("run").filter(exists);
    const kept = this.chosen?.filter(exists) ?? [];
    const chosen = (this.chosen = asked.length ? asked : kept.length ? kept : runs.slice(0, 1).map((run) => run.name));
    this.drawList();
    this.stage.hidden = !runs.length;
    this.empty.hidden = runs.length > 0;
    if (!runs.length) {
      fill(this.empty, h("h2", null, `No runs in ${folder} yet`),
        h("p", null, "Start one, and it appears here: ", h("code", null, "brainyard train balance")));
      return;
    }
    const view = await ask(`view?${new URLSearchParams([...chosen.map((name) => ["run", name]), ["stamp", this.stamp ?? ""]])}`);
    if (chosen !== this.chosen || !view.runs) return;
    this.stamp = view.stamp;
    this.view.show(view);
  }

  drawList() {
    const words = this.filter.value.toLowerCase();
    const rows = this.runs
      .filter((run) => run.name.toLowerCase().includes(words))
      .map((run) => [run.name, run.is_live, describeRun(run), this.chosen.indexOf(run.name)]);
    fillIfChanged(this.list, [rows, this.chosen], () => rows.map((row) => this.row(...row)));
  }

  row(name, isLive, description, index) {
    const address = (names) => `#runs?${new URLSearchParams(names.map((each) => ["run", each]))}`;
    const toggled = index < 0 ? [...this.chosen, name] : this.chosen.filter((each) => each !== name);
    const toggle = (event) => (toggled.length ? (location.hash = address(toggled)) : event.preventDefault());
    const style = { "accent-color": `var(--${runColour(Math.max(index, 0))})` };
    return h("li", { class: index >= 0 && "chosen" },
      h("input", { type: "checkbox", checked: index >= 0, "aria-label": `Overlay ${name}`, onclick: toggle, style }),
      h("a", { href: address([name]) }, h("b", null, name), isLive && h("span", { class: "badge" }, "live"), h("small", null, description)));
  }
}

function describeRun({ behaviors, trainer }) {
  const all = Object.values(behaviors);
  const [own] = all;
  const steps = `${COMPACT.format(all.reduce((sum, each) => sum + each.steps, 0))} steps`;
  const merit = all.length > 1 ? `${all.length} behaviours` : own?.best ? `best ${number(own.best[1])}` : null;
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
