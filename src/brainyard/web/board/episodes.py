"""The jobs of the board's episode inspector."""

from pathlib import Path

from brainyard.brains.onnx_brain import load
from brainyard.inspection.details import ON_BOARD
from brainyard.inspection.inspector import Inspector
from brainyard.inspection.scoring import play_episodes
from brainyard.inspection.summary import Asked, store
from brainyard.play.setup import setup_of
from brainyard.runs.evaluations import EvaluationFolder
from brainyard.runs.folder import RunFolder

_EPISODES = 100


def evaluate(model: str, config: str) -> dict[str, object]:
    player, run = load(model, seed=0), RunFolder(Path(config).parent)
    scoring = play_episodes(player, setup_of(config, 0), _EPISODES, 0)
    folder = EvaluationFolder.new_in(run.evaluations)
    store(folder, Asked(player, config, (), _EPISODES, 0, run.configuration), scoring, for_a_page=True)
    return {"id": folder.path.name}


def details(folder: str, config: str, episode: int) -> dict[str, object]:
    stored = EvaluationFolder(Path(folder))
    with Inspector(stored, stored.read_summary(), Path(config)) as inspector:
        return inspector.details(episode, ON_BOARD)
