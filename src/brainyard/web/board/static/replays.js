// The first, best and latest model, each playing the same episode. Drawing runs the target, so it waits for a click.
"use strict";

const REPLAY_REST_SECONDS = 1.5;

function replaysCard(run, behavior) {
  const { target } = run.config;
  if (!target || /^unity(:|$)|\.demo$/i.test(target)) return null;
  const screen = h("div", null, h("p", { class: "soft" }, `This runs ${target}, on whatever processor time training leaves.`));
  let episode = 0;
  const draw = async () => {
    button.disabled = true;
    button.textContent = "Drawing…";
    try {
      playClips(screen, await ask("replay", { run: run.name, behavior, episode: episode++ }));
    } catch (error) {
      fill(screen, h("p", null, problem(error)));
    }
    button.disabled = false;
    button.textContent = "Draw another episode";
  };
  const button = h("button", { onclick: draw }, "Draw replays");
  return card(null, h("div", { class: "spread" }, h("h3", null, "The first, the best and the latest model"), button), screen);
}

async function playClips(screen, { rate, clips }) {
  const length = Math.max(...clips.map((clip) => clip.frames.length));
  const holders = clips.map(() => h("div", { class: "frame" }));
  const show = (index) => {
    slider.value = index;
    clips.forEach(({ frames, model }, number) => {
      const holder = holders[number];
      const frame = frames[Math.min(index, frames.length - 1)];
      holder.classList.toggle("over", index >= frames.length);
      if (typeof frame !== "string") fill(holder, drawGrid(frame));
      else if (holder.firstChild) holder.firstChild.src = frame;
      else fill(holder, h("img", { src: frame, alt: `The ${model} model playing` }));
    });
  };
  let isPlaying = true;
  let position = 0;
  const setPlaying = (value) => {
    isPlaying = value;
    toggle.textContent = value ? "Pause" : "Play";
  };
  const seek = () => {
    setPlaying(false);
    show((position = Number(slider.value)));
  };
  const slider = h("input", { type: "range", min: 0, max: length - 1, "aria-label": "Frame", oninput: seek });
  const toggle = h("button", { onclick: () => setPlaying(!isPlaying) }, "Pause");
  const figure = (clip, number) =>
    h("figure", null, holders[number], h("figcaption", null,
      h("b", null, titleOf(clip.model)), ` step ${(clip.step ?? 0).toLocaleString("en")}`, h("br"), h("small", null, clip.result)));
  fill(screen, h("div", { class: "clips" }, clips.map(figure)), h("div", { class: "transport" }, toggle, slider));
  while (slider.isConnected) {
    if (isPlaying && slider.offsetParent && !document.hidden) {
      show(position);
      position = (position + 1) % Math.ceil(length + REPLAY_REST_SECONDS * rate);
    }
    await pause(1000 / rate);
  }
}
