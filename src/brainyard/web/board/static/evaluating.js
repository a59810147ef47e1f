// What the board adds to a run's episodes: it opens any of them, and can have new ones played.
"use strict";

function episodeTools(run, behavior) {
  const open = (evaluation, episode) => ask("episode", { run: run.name, evaluation: evaluation.id, episode });
  const { target } = run.config;
  if (!target || /^(unity|godot)(:|$)|\.demo$/i.test(target)) return { open };
  const outcome = h("span");
  const play = async () => {
    button.disabled = true;
    fill(outcome, h("span", { "aria-busy": "true" }, `Playing ${target}…`));
    try {
      await ask("evaluate", { run: run.name, behavior });
      await refresh();
      fill(outcome);
    } catch (error) {
      fill(outcome, problem(error));
    }
    button.disabled = false;
  };
  const button = h("button", { onclick: play }, "Play 100 episodes");
  return { open, tools: [button, outcome] };
}
