"""`brainyard export`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

from cyclopts import Parameter, Token

from brainyard.cli.flags import refuse
from brainyard.cli.output import Output
from brainyard.core.errors import BrainyardError, InputError
from brainyard.core.system.log import log

if TYPE_CHECKING:
    from brainyard.core.scores import Score

_EPISODES = 200
_OTHER_NAMES = {
    "c++": "c",
    "cpp": "c",
    "c#": "cs",
    "csharp": "cs",
    "javascript": "js",
    "gd": "gdscript",
    "py": "python",
}


def _plain(choices: object, tokens: Sequence[Token]) -> str:
    word = tokens[0].value.lower()
    if (word := _OTHER_NAMES.get(word, word)) not in get_args(choices):
        raise ValueError(f"Choose from {', '.join(get_args(choices))}.")
    return word


def export_command(
    model: Path,
    /,
    *,
    to: Annotated[Literal["c", "cs", "js", "gdscript", "python", "godot-onnx"], Parameter(converter=_plain)],
    out: Path = Path("brain"),
    name: str | None = None,
    precision: Annotated[Literal["float32", "int8"], Parameter(converter=_plain)] = "float32",
    target: str | None = None,
) -> Output:
    """Write a model as one source file that needs no runtime, with an example and a self-test.

    Args:
        model: An ONNX file, ours or ML-Agents'; or a run id or folder, for its best models.
        to: The language. Or godot-onnx, for the .NET inference of Godot RL Agents' plugin.
        out: The folder to write to. An earlier export there is replaced, except for its example.
        name: What the files and types are named after. By default the behaviour.
        precision: int8 makes the weights a quarter of the size. Both forms are then scored.
        target: The game to score int8 in. By default that of the model's run.
    """
    from brainyard.brains.model import Model
    from brainyard.brains.sessions import read_model
    from brainyard.cli.models import models_named
    from brainyard.export.api import GODOT_ONNX, files_of, write_files
    from brainyard.export.quantization import rounded_model
    from brainyard.export.writer import LANGUAGES

    if len(paths := models_named(model)) > 1:
        refuse("cannot name several behaviours' brains at once", name=name)
    if precision != "int8":
        refuse("is for scoring --precision int8", target=target)
    if to == GODOT_ONNX:
        refuse("is for source code", precision=precision == "int8")
    searches = to in LANGUAGES and LANGUAGES[to].has_search
    files: dict[str, bytes] = {}
    costs = {}
    notes: list[str] = []
    for path in paths:
        opened = Model(read_model(path), str(path))
        if precision == "int8":
            opened = Model(rounded_model(opened), str(path))
        if (own := files_of(opened, to, name)).keys() & files.keys():
            raise InputError(
                f"Two behaviours would share {next(iter(own))}. Export each file with its own --name."
            )
        files |= own
        if precision == "int8" and (scores := _scores(path, opened.data, target, searches)):
            costs[opened.info.behavior] = dict(zip(("float32", "int8"), map(asdict, scores), strict=True))
            notes += _cost(*scores)
        if opened.search and not searches:
            log.warning(
                "This is the model's bare policy, which is weaker. Its search ships with --to js and cs."
            )
    written = write_files(files, out.expanduser())
    lines = [f"Wrote {path} ({-(-path.stat().st_size // 1000):,} KB)" for path in written]
    data = {"files": written, "language": to, "precision": precision, "scores": costs}
    if to != GODOT_ONNX:
        notes.append(f"The first lines of {written[0].name} say what it takes and gives.")
    return Output(data, [*lines, *notes])


def _scores(path: Path, rounded: bytes, target: str | None, searches: bool) -> "list[Score] | None":
    """The model's score as it is and rounded, on the same episodes. None if there is no game at hand."""
    from brainyard.brains.onnx_brain import OnnxBrain
    from brainyard.cli.models import config_beside
    from brainyard.core.scores import Score
    from brainyard.evaluation.api import matchup_of
    from brainyard.play.setup import setup_of

    try:
        if not (named := target or config_beside(path)):
            raise InputError("The model lies in no run")
        if (setup := setup_of(named)).target.is_external and not target:
            raise InputError("Its game runs in an engine")
        brains = [OnnxBrain(each, seed=0, simulations=None if searches else 0) for each in (path, rounded)]
        with matchup_of(brains[0], setup, _EPISODES, 0) as matchup:
            brains[1].bind(brains[0].spec)
            return [Score.of(matchup.play(_EPISODES, 0, each), matchup.opponent_name) for each in brains]
    except BrainyardError as error:
        if target:
            raise
        log.warning(
            "%s. To see what int8 costs in score, name the game with --target.", str(error).rstrip(".")
        )
        return None


def _cost(full: "Score", small: "Score") -> Iterator[str]:
    whom = f" against {full.opponent}" if full.opponent else ""
    overlaps = full.ci95[0] <= small.ci95[1] and small.ci95[0] <= full.ci95[1]
    yield f"Score{whom} with float32: {full}"
    yield f"Score{whom} with int8:    {small}"
    yield f"The change of {small.mean - full.mean:+.3g} is {'within' if overlaps else 'more than'} the noise."
