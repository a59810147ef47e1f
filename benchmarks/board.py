"""The board: how soon it opens, what watching costs a run, and that healthy runs get no diagnosis.

python benchmarks/board.py [opening] [watching] [healthy]
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import mean, median, stdev

from harness import BRAINYARD, print_header, print_machine, print_row, train

from brainyard.runs.events import encode_event

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser import chromium

POINTS, PAIRS = 1_000_000, 6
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


def lengthen(run, is_ours):
    """Ours gets a million whole records, and ML-Agents' form a million events of one curve."""
    metrics = run / "run_logs/metrics.jsonl"
    records = [json.loads(line) for line in metrics.read_text().splitlines()]
    metrics.unlink()
    with (metrics if is_ours else next(run.glob("*/events.*"))).open("wb") as file:
        for step in range(POINTS):
            record = records[step % len(records)] | {"n_steps": step}
            value = {"tag": "Environment/Cumulative Reward", "scalar": record.get("mean_reward", 0)}
            file.write(
                f"{json.dumps(record)}\n".encode()
                if is_ours
                else encode_event(step=step, summary={"values": [value]})
            )


def opening(results):
    train("balance", results, "--run-id=0")
    for number in range(1, 99):
        shutil.copytree(Path(results, "0"), Path(results, str(number)))
    print_header("The long run", "Size", "Seconds until the list and its charts are drawn (5 new servers)")
    for is_ours in (True, False):
        lengthen(long := shutil.copytree(Path(results, "0"), Path(results, "long")), is_ours)
        seconds = []
        with chromium() as browser:
            for _ in range(5):
                with board(results) as url, browser.new_page() as page:
                    started = time.perf_counter()
                    page.goto(f"{url}/#runs?run=long")
                    page.wait_for_selector('[data-chart="Reward"] canvas')
                    page.evaluate("new Promise(requestAnimationFrame)")
                    seconds.append(time.perf_counter() - started)
                    assert page.locator(".run-list li").count() == 100
        size = sum(path.stat().st_size for path in long.rglob("*")) / 1e6
        print_row(
            "Records" if is_ours else "Events",
            f"{size:,.0f} MB",
            f"{median(seconds):.2f} (longest {max(seconds):.2f})",
        )
        shutil.rmtree(long)


def watching(results):
    def seconds(*flags):
        return train("balance", results, "--max-steps=300000", "--run-id=watched", "--force", *flags)[0][
            "seconds"
        ]

    def watched():
        with board(results) as url, browser.new_page() as page:
            page.goto(f"{url}/#runs?run=watched")
            page.wait_for_selector("canvas")
            return seconds()

    seconds()  # compiles
    with chromium() as browser:
        pairs = [
            (seconds(), watched()) if pair % 2 else (watched(), seconds())[::-1] for pair in range(PAIRS)
        ]
    costs = [100 * (with_page / alone - 1) for alone, with_page in pairs]
    print_header("Alone", "Watched", f"Slower by (mean of {PAIRS} pairs, standard error)")
    print_row(
        *(f"{median(each):.2f} s" for each in zip(*pairs, strict=True)),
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
