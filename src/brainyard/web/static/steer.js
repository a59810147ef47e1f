// Steering a built-in scene by keyboard, and saving that as demonstrations.
"use strict";

// Scenes name their keys as pygame does.
const keyName = ({ key }) => (key === " " ? "space" : key.toLowerCase().replace("arrow", ""));

class SteerPage {
  constructor(element) {
    this.element = element;
    this.down = new Set();
    this.tapped = new Set(); // so that a key which is let go within one step still counts
    this.scene = h("select", { onchange: () => this.open() });
    this.picture = h("img", { class: "scene", alt: "The scene" });
    this.status = h("h2", { role: "status" });
    this.counts = h("p", { class: "soft" });
    this.pad = h("div", { class: "pad" });
    this.notice = h("p");
    this.toggle = h("button", { class: "primary", onclick: () => this.setRunning(!this.isRunning) }, "Start");
    this.saver = h("button", { onclick: () => this.save() }, "Save demonstrations");
    const controls = h("div", { class: "controls" }, field("Scene", this.scene), field("Keys", this.pad), this.toggle, this.saver);
    fill(element, card(null, this.status, this.picture, this.counts), h("div", { class: "stack" }, card(null, controls, this.notice)));
    addEventListener("keydown", (event) => {
      if (element.hidden || !this.isRunning || !this.keys.includes(keyName(event))) return;
      event.preventDefault();
      this.press(keyName(event));
    });
    addEventListener("keyup", (event) => this.down.delete(keyName(event)));
    addEventListener("blur", () => this.drive && this.setRunning(false));
  }

  update({ scenes }) {
    if (this.scene.value) return;
    offer(this.scene, scenes.map((name) => [name, name]));
    this.open();
  }

  press(key) {
    this.down.add(key);
    this.tapped.add(key);
  }

  async open() {
    this.drive = null;
    this.setRunning(false);
    await this.explaining(async () => {
      const scene = this.scene.value;
      const start = await ask("steer/start", { scene });
      if (scene !== this.scene.value) return;
      Object.assign(this, { drive: start.drive, rate: start.rate, keys: start.keys.split(/\/|, /) });
      const release = (key) => () => this.down.delete(key);
      fill(this.pad, this.keys.map((key) =>
        h("kbd", { onpointerdown: () => this.press(key), onpointerup: release(key), onpointerleave: release(key) }, key)));
      this.show(start);
      this.setRunning(false);
    });
  }

  setRunning(isRunning) {
    this.isRunning = isRunning;
    this.down.clear();
    this.toggle.disabled = !this.drive;
    this.toggle.textContent = isRunning ? "Pause" : "Start";
    fill(this.status, !this.drive ? "Setting up…" : isRunning ? "Recording" : "Paused");
    if (isRunning) this.explaining(() => this.run());
  }

  async run() {
    const loop = (this.loop = {});
    while (this.isRunning && loop === this.loop && !this.element.hidden) {
      const keys = [...new Set([...this.down, ...this.tapped])];
      this.tapped.clear();
      const [state] = await Promise.all([ask("steer/step", { drive: this.drive, keys }), pause(1000 / this.rate)]);
      if (this.isRunning) this.show(state);
    }
    if (loop === this.loop) this.setRunning(false);
  }

  show({ frame, steps, episodes, reward }) {
    this.picture.src = frame;
    this.saver.disabled = steps < 2;
    fill(this.counts, `${steps - 1} steps, ${episodes} episodes`, reward != null && `. The last one paid ${number(reward)}.`);
  }

  async save() {
    this.setRunning(false);
    await this.explaining(async () => {
      const { path, steps } = await ask("steer/save", { drive: this.drive });
      fill(this.notice, `Saved ${steps - 1} steps. To clone them: `, h("code", null, `brainyard train ${this.scene.value} --demos "${path}"`));
      await this.open();
    });
  }

  async explaining(work) {
    try {
      await work();
    } catch (error) {
      this.setRunning(false);
      fill(this.notice, problem(error));
    }
  }
}
