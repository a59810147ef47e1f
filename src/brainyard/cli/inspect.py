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
    info, tensors = opened.info, opened.tensors()
    data = {
        "behavior": info.behavior,
        "step": info.step,
        "score": info.score and asdict(info.score),
        "score_source": info.score_source,
        **tensors,
        "network": info.network,
        "spec": info.spec.to_dict(),
    }
    network = ", ".join(f"{key} {value}" for key, value in info.network.items())
    lines = [
        f"Behaviour  {info.behavior}",
        f"Step       {'unknown' if info.step is None else format(info.step, ',')}",
        f"Reward     {f'{info.score} in {info.score_source}' if info.score else 'not scored'}",
        f"Network    {network or 'unknown'}",
    ]
    notes = {f"obs_{index}": observation.name for index, observation in enumerate(info.spec.observations)}
    for side, listed in tensors.items():
        lines.append(side.capitalize())
        for tensor in listed:
            shape = ", ".join(map(str, tensor["shape"]))
            lines.append(
                f"  {tensor['name']:34}{tensor['type']:9}[{shape}]  {notes.get(tensor['name'], '')}".rstrip()
            )
    show(data, lines, as_json=json)
