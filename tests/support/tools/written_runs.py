"""Run folders written by hand."""

from pathlib import Path

from brainyard import JsonLinesRecorder


def record(step, **figures):
    return {"behavior": "A", "n_steps": step, "mean_reward": float(step), **figures}


def write_run(folder, steps=range(1, 4), config="seed: 0", **figures):
    for step in steps:
        JsonLinesRecorder(Path(folder, "run_logs/metrics.jsonl")).write(record(step, **figures))
    Path(folder, "configuration.yaml").write_text(config)
    Path(folder, "A-best.onnx").write_bytes(b"model")
    return Path(folder)
