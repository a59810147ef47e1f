"""`brainyard inspect`."""

from dataclasses import asdict
from pathlib import Path

from brainyard.cli.output import show


def inspect_command(model: Path, /, *, json: bool = False) -> None:
    """Show a model's behaviour, step, score and tensors.

    Parameters
    ----------
    model
        An ONNX file.
    json
        Print the result as one JSON object.
    """
    from brainyard.brains.model import Model
    from brainyard.brains.sessions import read_model

    opened = Model(read_model(model), str(model))
    info, search, tensors = opened.info, opened.search, opened.tensors()
    data = {
        "behavior": info.behavior,
        "step": info.step,
        "score": info.score and asdict(info.score),
        "score_source": info.score_source,
        **tensors,
        "network": info.network,
        "search": search and {"algo": search.algo, "networks": list(search.networks), **search.settings},
        "elo": info.standing.get("elo"),
        "spec": info.spec.to_dict(),
    }
    network = ", ".join(f"{key} {value}" for key, value in info.network.items())
    lines = [
        f"Behaviour  {info.behavior}",
        f"Step       {'unknown' if info.step is None else format(info.step, ',')}",
        f"Reward     {f'{info.score} in {info.score_source}' if info.score else 'not scored'}",
        f"Network    {network or 'unknown'}",
    ]
    if "elo" in info.standing:
        lines[2] += f" against {info.standing.get('opponent')}; Elo {info.standing['elo']:.0f}"
    if search:
        lines.append(
            f"Search     {search.algo}: " + ", ".join(f"{k} {v}" for k, v in search.settings.items())
        )
    notes = {f"obs_{index}": observation.name for index, observation in enumerate(info.spec.observations)}
    for side, listed in tensors.items():
        lines.append(side.capitalize())
        for tensor in listed:
            shape = ", ".join(map(str, tensor["shape"]))
            lines.append(
                f"  {tensor['name']:34}{tensor['type']:9}[{shape}]  {notes.get(tensor['name'], '')}".rstrip()
            )
    show(data, lines, as_json=json)
