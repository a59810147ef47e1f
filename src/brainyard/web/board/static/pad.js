// The keys that a person holds, on the keyboard or on a direction pad in the page.
"use strict";

const ARROWS = { up: "↑", left: "←", down: "↓", right: "→" };

// Scenes name their keys as pygame does.
const keyName = ({ key }) => (key === " " ? "space" : key.toLowerCase().replace("arrow", ""));

class Pad {
  constructor() {
    this.keys = [];
    this.holders = new Map(); // from a finger, or a key of the keyboard, to the key that it holds
    this.tapped = new Set(); // so that a key which is let go within one step still counts
    // A finger's events all go to the element that it first touched, so its place says where it is now.
    const slide = ({ pointerId, clientX, clientY }) =>
      this.hold(pointerId, document.elementFromPoint(clientX, clientY)?.dataset.key);
    this.element = h("div", { class: "pad", onpointerdown: slide, oncontextmenu: (event) => event.preventDefault() });
    addEventListener("pointermove", (event) => this.holders.has(event.pointerId) && slide(event));
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, ({ pointerId }) => this.release(pointerId));
    for (const type of ["keydown", "keyup"]) {
      addEventListener(type, (event) => {
        const key = keyName(event);
        if (!this.isLive || !this.keys.includes(key)) return;
        event.preventDefault();
        if (type === "keydown") this.hold(key, key);
        else this.release(key);
      });
    }
  }

  offer(keys) {
    this.keys = keys;
    const button = (key) => h("kbd", { "data-key": key, "aria-label": key }, ARROWS[key] ?? key);
    const isArrow = (key) => Object.hasOwn(ARROWS, key);
    fill(this.element, keys.filter((key) => !isArrow(key)).map(button), h("div", { class: "arrows" }, keys.filter(isArrow).map(button)));
  }

  // Keys count only while it is live.
  setLive(isLive) {
    this.isLive = isLive;
    this.holders.clear();
    this.tapped.clear();
    this.draw();
  }

  hold(holder, key) {
    if (!this.isLive) return;
    if (key && key !== this.holders.get(holder)) {
      this.tapped.delete(this.holders.get(holder)); // the finger has slid on
      this.tapped.add(key);
    }
    this.holders.set(holder, key);
    this.draw();
  }

  release(holder) {
    this.holders.delete(holder);
    this.draw();
  }

  // The keys that are down, or have been since the last call.
  take() {
    const keys = [...new Set([...this.holders.values(), ...this.tapped])].filter(Boolean);
    this.tapped.clear();
    return keys;
  }

  draw() {
    const held = [...this.holders.values()];
    this.element.classList.toggle("live", this.isLive);
    for (const each of this.element.querySelectorAll("kbd")) each.classList.toggle("held", held.includes(each.dataset.key));
  }
}
