"""What a model file says about itself, and the tensor names that Unity expects."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from brainyard.core.errors import WRONG_SHAPE, InputError, JsonObject, too_new
from brainyard.core.scores import Score
from brainyard.core.specs import BehaviorSpec

MODEL_FORMAT_VERSION = 2
METADATA_KEY = "brainyard"

ACTION_MASKS = "action_masks"
CONTINUOUS_ACTIONS = "continuous_actions"
DISCRETE_ACTIONS = "discrete_actions"
RECURRENT_IN, RECURRENT_OUT = "recurrent_in", "recurrent_out"
DETERMINISTIC = "deterministic_"


def observation_name(index: int) -> str:
    return f"obs_{index}"


@dataclass(frozen=True)
class ModelInfo:
    """A model's metadata."""

    behavior: str
    spec: BehaviorSpec
    step: int | None  # ML-Agents' models do not say
    score: Score | None = None
    # Where it earned `score`: in the run's "evaluation" or, with that off, in the "training" environment.
    score_source: str | None = None
    # The settings that shaped the network.
    network: JsonObject = field(default_factory=dict)
    # A best model's lesson and, among rivals, its rating and the games behind that.
    standing: JsonObject = field(default_factory=dict)
    algo: str | None = None
    # Whether it was scored by its likeliest actions, or by samples. It is played in the same way.
    deterministic: bool = True

    @property
    def own_score(self) -> Score | None:
        """Its score, if it earned that itself. Version 1 also stored the training reward of other weights."""
        return None if self.score_source == "training" and "total" in self.standing else self.score

    def to_json(self) -> str:
        data = {**asdict(self), "spec": self.spec.to_dict(), "format_version": MODEL_FORMAT_VERSION}
        return json.dumps(data, sort_keys=True, allow_nan=False)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], source: str) -> "ModelInfo":
        if METADATA_KEY not in metadata:
            raise InputError(f"{source} is cut short or was edited: it lacks the '{METADATA_KEY}' metadata.")
        try:
            data = json.loads(metadata[METADATA_KEY])
            version = data["format_version"]
            if version <= MODEL_FORMAT_VERSION:
                info = cls(
                    str(data["behavior"]),
                    BehaviorSpec.from_dict(data["spec"]),
                    int(data["step"]),
                    _read_score(data["score"], data["standing"]) if data["score"] else None,
                    data["score_source"],
                    dict(data["network"]),
                    dict(data["standing"]),
                    data["algo"],
                    bool(version == 1 or data["deterministic"]),
                )
                info.to_json()  # which refuses numbers that are not finite
                return info
        except WRONG_SHAPE as error:
            raise InputError(f"{source} has damaged metadata ({error!r}). Use another copy of it.") from error
        raise too_new(source, version)


def _read_score(score: JsonObject, standing: JsonObject) -> Score:
    """A stored score. Version 1 took each episode for a game, and named the opponent in `standing`."""
    low, high = map(float, score["ci95"])
    episodes, opponent = int(score["episodes"]), score.get("opponent", standing.get("opponent"))
    mean, least, most = (float(score[key]) for key in ("mean", "min", "max"))
    games = int(score.get("games") or episodes)
    return Score(episodes, mean, least, most, (low, high), games, None if opponent is None else str(opponent))
