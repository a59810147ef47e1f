"""The board's replays, and its episode inspector."""

from brainyard.core.errors import InputError
from brainyard.runs.stored import MODELS, StoredRun
from brainyard.web.board import forms
from brainyard.web.board.jobs import run_job
from brainyard.web.board.run_index import RunIndex


class Replays:
    """Answers the requests that play a run's game."""

    def __init__(self, index: RunIndex) -> None:
        self._index = index

    def draw(self, form: forms.Replay) -> object:
        """One episode of a run's first, best and latest model."""
        config = _config_of(run := self._index.run(form.run))
        models = {
            which: {name: str(path) for name in [*run.behaviors] if (path := run.model(name, which))}
            for which in MODELS
            if run.model(form.behavior, which)
        }
        return run_job("drawing:replays", config=config, lead=form.behavior, seed=form.episode, models=models)

    def evaluate(self, form: forms.Behavior) -> object:
        """Has the best model play episodes, as `eval` does."""
        config = _config_of(run := self._index.run(form.run))
        model = self._index.model(
            form.run, form.behavior, "best" if run.model(form.behavior, "best") else "latest"
        )
        return run_job("episodes:evaluate", model=str(model), config=config)

    def open_episode(self, form: forms.Episode) -> object:
        run = self._index.run(form.run)
        if form.evaluation not in (each["id"] for each in run.evaluations()):
            raise InputError("This evaluation is no longer there. Choose a newer one.")
        folder, config = run.folder.evaluations / form.evaluation, run.folder.configuration
        return run_job("episodes:details", folder=str(folder), config=str(config), episode=form.episode)


def _config_of(run: StoredRun) -> str:
    if not run.config().get("target"):
        raise InputError("This run's configuration names no target, so there is nothing to play.")
    return str(run.folder.configuration)
