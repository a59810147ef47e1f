"""`brainyard check`."""

from contextlib import closing
from pathlib import Path

from brainyard.cli.output import EXIT_FAILED, quiet_stdout, show
from brainyard.core.errors import InputError


def check_command(model: Path, target: str, /, *, json: bool = False) -> int:
    """List every way in which a model does not fit a target's agents.

    Parameters
    ----------
    model
        An ONNX file made by Brainyard or ML-Agents.
    target
        Anything that train takes.
    json
        Print the result as one JSON object.
    """
    from brainyard.brains.model import Model
    from brainyard.brains.sessions import read_model
    from brainyard.training.casting import behavior_of
    from brainyard.training.run_settings import open_for_play

    opened = Model(read_model(model), str(model))
    with quiet_stdout(), closing(open_for_play(target, episodes=1)[0]) as env:
        try:
            problems = opened.problems(env.specs[behavior_of(opened.info, env)])
        except InputError as error:
            problems = [*opened.problems(), str(error)]
    verdict = f"{model} does not fit {target}:" if problems else f"{model} fits {target}."
    show(
        {"ok": not problems, "problems": problems},
        [verdict, *(f"  - {each}" for each in problems)],
        as_json=json,
    )
    return EXIT_FAILED if problems else 0
