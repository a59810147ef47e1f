"""The board: how soon it opens, what watching costs a run, and that healthy runs get no diagnosis.

python -m benchmarks.speed.board [opening] [watching] [healthy]
"""

import json
import math
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from statistics import mean, median, stdev

import numpy as np
from browser import chromium

from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row, train
from brainyard.runs.history.events import encode_event

POINTS, BUCKETS, PAIRS, WINDOW_SECONDS = 1_000_000, 1500, 24, 6
HEALTHY = {
    "balance": [],
    "gridworld": [],
    "forager": [],
    "hallway": ["--set", "network_settings.memory={sequence_length: 16, memory_size: 64}"],
    "push": ["--algo=poca", "--max-steps=400000"],
    "soccer": [
        "--set",
        "env_args.opponent=agents",
        "--set",
        "self_play=true",
        "--num-envs=256",
        "--max-steps=4e6",
    ],
    "tic-tac-toe": ["--max-time=30"],
    "CartPole-v1": ["--max-steps=300000"],
    "Pendulum-v1": ["--max-steps=200000"],
}


@contextmanager
def board(results):
    with subprocess.Popen(
        [*BRAINYARD, "board", results, "--port=0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield re.search(r"http://\S+", server.stderr.readline())[0]
        finally:
            server.terminate()


def lengthen_records(run):
    metrics = run / "run_logs/metrics.jsonl"
    records = [json.loads(line) for line in metrics.read_text().splitlines()]
    with metrics.open("w") as file:
        for step in range(POINTS):
            print(json.dumps(records[step % len(records)] | {"n_steps": step}), file=file)


def as_events(run, points, buckets):
    """Makes it a run of ML-Agents, which writes a histogram with each reward."""
    (run / "run_logs/metrics.jsonl").unlink()
    tag, histogram = "Environment/Cumulative Reward", dict.fromkeys(("upper_edges", "counts"), range(buckets))
    with next(run.glob("*/events.*")).open("wb") as file:
        for step in range(points):
            file.write(encode_event(step=step, summary={"values": [{"tag": tag, "scalar": math.sin(step)}]}))
            if buckets:
                value = {"tag": f"{tag}_hist", "histogram": histogram}
                file.write(encode_event(step=step, summary={"values": [value]}))


def opening(results):
    """Half of the other runs are ours, and half have 1 MB of events each."""
    train("balance", results, "--run-id=0")
    for number in range(1, 99):
        run = shutil.copytree(Path(results, "0"), Path(results, str(number)))
        if number % 2:
            as_events(run, 40, BUCKETS)
    print_header("The long run", "Size", "Seconds until the list is drawn", "Until its own charts are")
    for title, lengthen in {
        "None": lambda _: None,
        "A million records": lengthen_records,
        "A million events": partial(as_events, points=POINTS, buckets=0),
        "Events with histograms": partial(as_events, points=4200, buckets=BUCKETS),
    }.items():
        lengthen(long := shutil.copytree(Path(results, "0"), Path(results, "long")))
        listed, charted = [], []
        with chromium() as browser:
            for _ in range(5):
                with board(results) as url, browser.new_page() as page:
                    started = time.perf_counter()
                    page.goto(f"{url}/#runs?run=long")
                    for seconds, part in (
                        (listed, ".run-list li"),
                        (charted, '[data-chart="Reward"] canvas'),
                    ):
                        page.wait_for_selector(part, timeout=600_000)
                        page.evaluate("new Promise(requestAnimationFrame)")
                        seconds.append(time.perf_counter() - started)
                        assert page.locator(".run-list li").count() == 100
        size = sum(path.stat().st_size for path in long.rglob("*")) / 1e6
        times = (f"{median(seconds):.2f} (longest {max(seconds):.2f})" for seconds in (listed, charted))
        print_row(title, f"{size:,.0f} MB", *times)
        shutil.rmtree(long)


def watching(results):
    """The page is opened and closed in turn during one run, since the machine drifts more than that costs."""
    command = [*BRAINYARD, "train", "balance", "--results-dir", results, "--max-steps=1e9"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with board(results) as url, chromium() as browser, subprocess.Popen(command, **quiet) as training:
        page, windows = browser.new_page(), []
        try:
            time.sleep(20)
            for number in range(2 * PAIRS):
                if is_watched := number % 4 in (1, 2):
                    page.goto(f"{url}/#runs?run=balance")
                    page.wait_for_selector("canvas")
                else:
                    page.goto("about:blank")
                time.sleep(1)
                windows.append((is_watched, time.time()))
                time.sleep(WINDOW_SECONDS)
        finally:
            training.terminate()
    lines = Path(results, "balance/run_logs/metrics.jsonl").read_text().splitlines()
    records = [json.loads(line) for line in lines]
    times = [datetime.fromisoformat(record["datetime"]).timestamp() for record in records]
    steps, rates = [record["n_steps"] for record in records], {False: [], True: []}
    for is_watched, start in windows:
        first, last = np.interp([start, start + WINDOW_SECONDS], times, steps)
        rates[is_watched].append((last - first) / WINDOW_SECONDS)
    costs = 100 * np.log(np.divide(rates[False], rates[True]))
    print_header("Steps/s alone", "Watched", f"Slower by (mean of {PAIRS} pairs, standard error)")
    print_row(
        *(f"{mean(each):,.0f}" for each in rates.values()),
        f"{mean(costs):.1f} % ± {stdev(costs) / PAIRS**0.5:.1f}",
    )


def healthy(results):
    print_header("Target", "Steps", "Warnings during the run or at its end")
    for target, flags in HEALTHY.items():
        command = [*BRAINYARD, "train", target, "--results-dir", results, "--json", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        warnings = re.findall("Warning: (.*) Try: ", done.stderr)
        print_row(target, f"{json.loads(done.stdout)['steps']:,}", "; ".join(warnings) or "none")


if __name__ == "__main__":
    print_machine("playwright")
    for name in sys.argv[1:] or ["opening", "watching", "healthy"]:
        with tempfile.TemporaryDirectory() as folder:
            {"opening": opening, "watching": watching, "healthy": healthy}[name](folder)
        print()
