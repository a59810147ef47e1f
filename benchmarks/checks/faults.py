"""Every learner under each fault, in real processes: does the best model survive, and does the run go on?

python -m benchmarks.checks.faults [ALGO ...]     # Linux
python -m benchmarks.checks.faults --soak 1800    # memory, threads and open files over one long run
"""

import argparse
import json
import resource
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

import brainyard
from benchmarks.common import environments
from benchmarks.common.harness import BRAINYARD, print_header, print_machine, print_row, run_json
from brainyard.runs.checkpoints import Checkpoint

SEARCH = ["steps_per_update=256", "batch_size=64", "simulations=4"]
LEARNERS = {"ppo": [], "poca": [], "sac": [], "dqn": [], "bc": [], "alphazero": SEARCH, "muzero": SEARCH}


class Run:
    def __init__(self, algo, folder):
        self.folder, self.run_dir = Path(folder), Path(folder, "results", "run")
        target = f"{environments.__file__}:{'FaultySticks' if algo == 'alphazero' else 'FaultyCartPole'}"
        keys = ["checkpoint_interval=1", "eval_interval=2", "n_episodes_per_eval=2", "max_steps=1e9"]
        keys += [f"hyperparameters.{each}" for each in LEARNERS[algo]]
        self.command = [*BRAINYARD, "train", target, f"--algo={algo}", "--run-id=run", "--workers=0"]
        self.command += ["--num-envs=8", *(f"--set={each}" for each in keys)]
        if algo == "bc":
            run_json(
                [*BRAINYARD, "record", "CartPole-v1", "--model=random", "--json", f"--output={folder}/a.demo"]
            )
            self.command.append("--demos=a.demo")
        self.best_step = 0

    def updates(self):
        path = self.run_dir / "run_logs" / "metrics.jsonl"
        return path.read_text().count("_loss") and len(path.read_text().splitlines()) if path.exists() else 0

    @contextmanager
    def training(self):
        """Once it has learned something more. Afterwards the best model must be whole, and no older."""
        before = self.updates()
        command = self.command + ["--resume"] * self.run_dir.exists()
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=self.folder, text=True, **pipes) as process:
            try:
                while self.updates() < before + 3:
                    assert process.poll() is None, process.stderr.read()
                    time.sleep(0.02)
                yield process
            finally:
                process.kill()
        for order in ("raise", "hang"):
            (self.folder / order).unlink(missing_ok=True)
        info = brainyard.load(next(self.run_dir.glob("*-best.onnx")), simulations=0).info
        assert info.score and info.step >= self.best_step
        assert Checkpoint.read(next(self.run_dir.glob(f"*/*-{info.step}.safetensors"))).steps == info.step
        self.best_step = info.step


def ended(process, status, words, *signals):
    for each in signals:
        time.sleep(2)
        process.send_signal(each)
    said = process.communicate(timeout=120)[1]
    assert process.returncode == status and words in said and "Traceback" not in said, said
    return f"exit {process.returncode}"


def faults(run):
    with run.training() as process:
        yield ended(process, -signal.SIGKILL, "", signal.SIGKILL)
    with run.training() as process:
        (run.folder / "raise").touch()
        yield ended(process, 1, "as ordered")
    with run.training() as process:
        (run.folder / "hang").touch()
        yield ended(process, 130, "", signal.SIGINT, signal.SIGINT)
    with run.training() as process:  # from now on, no file can grow past 1,000 bytes
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        yield ended(process, 1, "are intact", signal.SIGINT)
    newest = max(run.run_dir.glob("*/*-*.safetensors"), key=lambda path: int(path.stem.rpartition("-")[2]))
    newest.write_bytes(newest.read_bytes()[:-100])
    run.best_step = 0 if newest.stem.endswith(f"-{run.best_step}") else run.best_step
    with run.training() as process:
        yield "falls back; " + ended(process, 130, "Trying the one before it", signal.SIGINT)


def soak(seconds):
    print_header("Minute", "Memory", "Threads", "Open files")
    with tempfile.TemporaryDirectory() as folder:
        command = [
            *BRAINYARD,
            "train",
            "balance",
            "--results-dir",
            folder,
            f"--max-time={seconds + 30}",
            "--json",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as training:
            process, started = psutil.Process(training.pid), time.monotonic()
            for mark in (seconds * share / 6 for share in (0.2, 1, 2, 3, 4, 5, 6)):
                time.sleep(max(0, started + mark - time.monotonic()))
                memory = f"{process.memory_info().rss / 1e6:.0f} MB"
                print_row(f"{mark / 60:.0f}", memory, process.num_threads(), process.num_fds())
            print(f"\n{json.loads(training.communicate()[0])['steps']:,} steps")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algos", nargs="*")
    parser.add_argument("--soak", type=float)
    options = parser.parse_args()
    print_machine()
    if options.soak:
        soak(options.soak)
    else:
        print_header("Learner", "kill -9", "Environment raises", "It hangs", "No room", "Corrupt checkpoint")
        for algo in options.algos or LEARNERS:
            with tempfile.TemporaryDirectory() as folder:
                print_row(algo, *faults(Run(algo, folder)))
