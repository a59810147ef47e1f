"""The models that a command is given as a file or a run, and the game that they were trained on."""

from pathlib import Path

from brainyard.config.players import built_in_player
from brainyard.core.errors import InputError
from brainyard.runs.folder import RunFolder, similar_folder


def models_named(given: Path) -> list[Path]:
    """The file itself, or each behaviour's best model in a run folder or a run of results/."""
    path = given.expanduser()
    if path.is_file() or path.suffix.lower() == ".onnx":
        return [path]
    for folder in (path, "results" / path):
        run = RunFolder(folder, verbatim=True)
        if models := [run.trained_model(name, prefer_best=True) for name in run.behaviors_with_models()]:
            return [each for each in models if each]
    hint = similar_folder("results" / path) or similar_folder(path)
    raise InputError(
        f"{given} is no model, and no run that has one.{hint or ' Name an .onnx file or a run id.'}"
    )


def players_named(given: str) -> list[str]:
    """The same, or a built-in player."""
    return [given] if built_in_player(given) else [*map(str, models_named(Path(given)))]


def config_beside(model: Path) -> Path | None:
    """The config of the run that a model lies in."""
    configs = (RunFolder(folder).configuration for folder in model.absolute().parents[:2])
    return next(filter(Path.is_file, configs), None)
