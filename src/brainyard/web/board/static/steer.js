// Steering a built-in scene, and saving that as demonstrations. The server keeps the recording, and the tab its name.
"use strict";

class SteerPage {
  constructor(element) {
    this.element = element;
    this.steps = 0;
    this.pad = new Pad();
    this.scene = h("select", { onchange: () => this.changeScene() });
    this.picture = h("img", { class: "scene", alt: "The scene", hidden: true });
    this.status = h("h2", { role: "status" });
    this.goal = h("p", { class: "goal" });
    this.counts = h("p", { class: "soft" });
    this.notice = h("div");
    this.trouble = h("p");
    this.toggle = h("button", { class: "primary", onclick: () => (this.recording ? this.setRunning(!this.isRunning) : this.open()) });
    this.saveButton = h("button", { onclick: () => this.save() }, "Save demonstrations");
    fill(element,
      card(null, h("div", { class: "spread" }, this.status, this.toggle), this.goal, h("div", { class: "stage" }, this.picture), this.pad.element, this.trouble),
      h("div", { class: "stack" }, card(null, h("div", { class: "controls" }, field("Scene", this.scene), this.saveButton), this.counts, this.notice)));
    for (const type of ["blur", "hashchange"]) addEventListener(type, () => this.setRunning(false));
    addEventListener("beforeunload", (event) => this.steps && event.preventDefault());
  }

  update({ scenes }) {
    if (this.scene.value) return;
    offer(this.scene, scenes.map((name) => [name, name]));
    const { scene, recording, hasSteps } = recalled("steer");
    if (scenes.includes(scene)) this.scene.value = scene;
    this.open({ resume: recording }).then(() => {
      if (hasSteps && this.recording && this.recording !== recording) fill(this.trouble, problem(new Error("The board no longer has the last recording, so this is a new one.")));
    });
  }

  changeScene() {
    this.setRunning(false);
    if (this.steps && !confirm(`Discard the unsaved recording of ${this.opened}, with its ${counted(this.steps, "step")}?`)) this.scene.value = this.opened;
    else this.open({ discard: this.recording });
  }

  async open(options) {
    const request = (this.request = {});
    Object.assign(this, { recording: null, steps: 0, opened: this.scene.value, isBusy: true });
    this.picture.hidden = true;
    this.setRunning(false);
    await this.explaining(async () => {
      const start = await ask("steer/start", { scene: this.opened, ...options });
      if (request !== this.request) return;
      Object.assign(this, { recording: start.recording, rate: start.rate });
      this.pad.offer(start.keys.split(/\/|, /));
      fill(this.goal, h("b", null, start.goal), " ", start.how_to_play);
      this.show(start);
    });
    if (request !== this.request) return;
    this.isBusy = false;
    this.drawControls();
  }

  setRunning(isRunning) {
    this.isRunning = isRunning;
    this.pad.setLive(isRunning);
    this.drawControls();
    if (isRunning) this.explaining(() => this.run());
  }

  drawControls() {
    const { recording, isBusy, isRunning } = this;
    this.toggle.disabled = isBusy;
    this.toggle.textContent = isRunning ? "Pause" : recording || isBusy ? "Start" : "Start another";
    this.saveButton.disabled = isBusy || !this.steps;
    this.status.ariaBusy = String(isBusy);
    this.status.textContent = isBusy ? (recording ? "Saving…" : "Setting up…") : isRunning ? "Recording" : recording ? "Paused" : "Stopped";
  }

  // A picture shows for the rest of its step before the keys that answer it are read.
  async run() {
    const { recording } = this;
    const loop = (this.loop = {});
    for (let due = pause(1000 / this.rate); ; ) {
      await due;
      if (!this.isRunning || loop !== this.loop) return;
      due = pause(1000 / this.rate);
      const state = await ask("steer/step", { recording, keys: this.pad.take() });
      if (recording === this.recording) this.show(state);
    }
  }

  show({ frame, steps, episodes, reward }) {
    Object.assign(this.picture, { src: frame, hidden: false });
    this.steps = steps;
    this.saveButton.disabled = this.isBusy || !steps;
    remember("steer", { scene: this.opened, recording: this.recording, hasSteps: steps > 0 });
    fill(this.counts, `${counted(steps, "step")}, ${counted(episodes, "episode")}`, reward != null && `. The last one paid ${number(reward)}.`);
  }

  async save() {
    const { recording } = this;
    this.isBusy = true;
    this.setRunning(false);
    const saved = await this.explaining(() => ask("steer/save", { recording }));
    if (saved) fill(this.notice, h("p", null, `Saved ${counted(saved.steps, "step")}. To clone them: `, h("code", null, saved.command)));
    if (this.recording && this.recording !== recording) return;
    this.isBusy = false;
    if (saved) await this.open();
    else this.drawControls();
  }

  async explaining(work) {
    fill(this.trouble);
    try {
      return await work();
    } catch (error) {
      if (error.answer?.is_over) {
        Object.assign(this, { recording: null, steps: 0 });
        remember("steer", { scene: this.opened });
      }
      this.setRunning(false);
      fill(this.trouble, problem(error));
    }
  }
}
