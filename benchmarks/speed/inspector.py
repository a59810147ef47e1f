"""How smoothly a long episode is scrubbed, and what it costs training to name rewards and to read infos."""

import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from browser import chromium
from flawed import FLAWED_FILE, Walk

import brainyard
from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row, run_json, train
from brainyard.tasks.forager import Forager

LENGTH, ROUNDS = 10_000, 5
# The time from one animation frame to the next, while each moves to another decision.
SCRUB = """async (length) => {
  const [slider, gaps] = [document.querySelector(".inspector input"), []];
  let before = await new Promise(requestAnimationFrame);
  for (let move = 0; move < 300; move++) {
    slider.value = (move * 37) % length;
    slider.dispatchEvent(new Event("input"));
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - before);
    before = now;
  }
  return gaps;
}"""


class Silent(Walk):
    def step(self, action):
        return *super().step(action)[:4], {}


class Unnamed(Forager):
    def begin(self):
        super().begin()
        self.foragers.ledger.pay = lambda *_: None


def scrubbing(folder):
    result, _ = train(f"{FLAWED_FILE}:Walk", folder, "--max-steps=5000")
    flags = ["--episodes=1", f"--set=env_args.length={LENGTH}", "--json"]
    report = Path(run_json([*BRAINYARD, "eval", result["run_dir"], *flags])[0]["report"])
    print_header("Width of the page", "Frames a second", "Slowest frame")
    with chromium() as browser:
        for width in (1280, 360):
            page = browser.new_page(viewport={"width": width, "height": 900})
            page.goto(report.absolute().as_uri())
            page.locator(".timeline").scroll_into_view_if_needed()
            gaps = page.evaluate(SCRUB, LENGTH)
            print_row(width, f"{1000 / np.mean(gaps):.0f}", f"{max(gaps):.0f} ms")


def speed(game, folder):
    started = time.perf_counter()
    settings = {"max_steps": 100_000, "eval_interval": 0, "eval_share": 0, "progress": False, "force": True}
    return brainyard.train(game, results_dir=folder, **settings).steps / (time.perf_counter() - started)


def training(folder):
    print_header("Game", "Steps a second, with", "Without")
    for label, games in {
        "Named rewards": (Forager, Unnamed),
        "An `info` at each step": (Walk, Silent),
    }.items():
        speeds = [[speed(game, folder) for game in games] for _ in range(ROUNDS + 1)][
            1:
        ]  # the first compiles
        print_row(label, *(f"{median(each):,.0f}" for each in zip(*speeds, strict=True)))


def main():
    print_machine("playwright")
    with tempfile.TemporaryDirectory() as folder:
        scrubbing(folder)
        training(folder)


if __name__ == "__main__":
    main()
