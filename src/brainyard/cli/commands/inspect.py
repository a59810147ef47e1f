"""`brainyard inspect`."""

from dataclasses import asdict
from pathlib import Path

from brainyard.cli.output import Output


def inspect_command(model: Path, /) -> Output:
    """Show a model's behaviour, step, score and tensors, or what demonstrations hold.

    Args:
        model: An ONNX file, a .demo file, or a folder of those.
    """
    if model.suffix.lower() == ".demo" or any(model.glob("*.[dD][eE][mM][oO]")):
        return demos_output(model)
    from brainyard.brains.model import Model
    from brainyard.brains.sessions import read_model

    opened = Model(read_model(model), str(model))
    info, search, tensors = opened.info, opened.search, opened.tensors()
    data = {
        "behavior": info.behavior,
        "step": info.step,
        "score": info.score and asdict(info.score),
        "score_source": info.score_source,
        "deterministic": info.deterministic,
        **tensors,
        "network": info.network,
        "search": search and {"algo": search.algo, "networks": list(search.networks), **search.settings},
        "levels": opened.levels and opened.levels.measured,
        "elo": info.standing.get("elo"),
        "exploitability": info.standing.get("exploitability"),
        "spec": info.spec.to_dict(),
    }
    network = ", ".join(f"{key} {value}" for key, value in info.network.items() if value not in (None, {}))
    lines = [
        f"Behaviour  {info.behavior}",
        f"Step       {'unknown' if info.step is None else format(info.step, ',')}",
        f"Reward     {f'{info.score} in {info.score_source}' if info.score else 'not scored'}",
        f"Actions    {'the likeliest' if info.deterministic else 'sampled'}",
        f"Network    {network or 'unknown'}",
    ]
    if "elo" in info.standing:
        lines[2] += f" against {info.score and info.score.opponent}; Elo {info.standing['elo']:.0f}"
    if "exploitability" in info.standing:
        lines[2] += f"; exploitability {info.standing['exploitability']:.3g}"
    if search:
        settings = ", ".join(f"{key} {value}" for key, value in search.settings.items())
        lines.append(f"Search     {search.algo}: {settings}")
    if opened.levels:
        lines.append("Levels     easy, medium and hard")
    notes = {f"obs_{index}": observation.name for index, observation in enumerate(info.spec.observations)}
    for side, listed in tensors.items():
        lines.append(side.capitalize())
        for tensor in listed:
            name, shape = tensor["name"], ", ".join(map(str, tensor["shape"]))
            lines.append(f"  {name:34}{tensor['type']:9}[{shape}]  {notes.get(name, '')}".rstrip())
    return Output(data, lines)


def demos_output(path: Path) -> Output:
    """What a .demo file holds, or each of those in a folder."""
    from brainyard.engines.unity.demos import demo_files, read_outline

    summaries, lines = [], []
    for file in demo_files(path):
        demo = read_outline(file)
        returns, steps, actions = demo.returns(), len(demo.decisions()[0]), demo.spec.actions
        figures = {"episodes": len(returns), "steps": steps, "mean_reward": float(returns.mean())}
        summaries.append({"path": file, "behavior": demo.behavior, **figures, "spec": demo.spec.to_dict()})
        seen = ", ".join(f"{each.name} {list(each.shape)}".strip() for each in demo.spec.observations)
        lines += [
            f"{file}: {demo.behavior}",
            f"  Episodes      {len(returns):,}, with {steps:,} decisions; mean reward {returns.mean():.5g}",
            f"  Observations  {seen}",
            f"  Actions       {actions.continuous_size} continuous, branches {[*actions.discrete_branches]}",
        ]
    return Output({"demos": summaries}, lines)
