"""`brainyard keep-best`."""

from dataclasses import asdict
from pathlib import Path

import brainyard
from brainyard.cli.output import Output, show_progress


def keep_best_command(
    run_dir: Path,
    /,
    *,
    watch: bool = False,
    until_end: bool = False,
    rule: str = "both",
    tag: str | None = None,
    smoothing: float = 0.0,
    lesson_first: bool = False,
    interval: float = 1.0,
) -> Output:
    """Keep the best checkpoint of a run of mlagents-learn as <Behavior>-best.onnx.

    Args:
        run_dir: The run's folder, such as results/ppo.
        watch: Follow the run, through resumes and restarts, until Ctrl-C.
        until_end: Follow the run until its trainer has exited.
        rule: both: the lower of the summaries on both sides of a checkpoint. nearest: the nearest summary.
        tag: The TensorBoard tag to maximise, or one of reward, group and elo.
            By default elo in self-play, else the reward with the group's.
        smoothing: The weight of earlier events, as on TensorBoard's slider.
        lesson_first: A later lesson outranks any score in an earlier one, also with --rule nearest.
        interval: Seconds between looks at a run that is followed.
    """
    show_progress()
    kept = brainyard.keep_best(**locals())
    lines = [
        f"{each.best_model}: step {each.best_step:,}, {each.measure} {each.best_reward:.6g}"
        if each.best_model
        else f"{name}: no best model yet"
        for name, each in kept.items()
    ]
    return Output({"behaviors": {name: asdict(each) for name, each in kept.items()}}, lines)
