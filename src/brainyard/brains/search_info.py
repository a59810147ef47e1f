"""What a search model carries beside its bare policy: the networks, and how to search with them."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from brainyard.core.errors import WRONG_SHAPE, InputError, JsonObject

if TYPE_CHECKING:
    from brainyard.games.rules import Rules

SEARCH_FORMAT_VERSION = 2
SEARCH_KEY = "brainyard.search"
REPRESENTATION, DYNAMICS, PREDICTION = "representation", "dynamics", "prediction"


@dataclass(frozen=True)
class SearchInfo:
    """A search model's metadata. AlphaZero has only a prediction network, which reads the features."""

    networks: Mapping[str, bytes]  # serialised ONNX models
    n_actions: int
    n_players: int
    is_game: bool  # so that every value lies between -1 and 1
    settings: JsonObject
    has_chance: bool = False
    n_outcomes: int = 0  # how many MuZero has learned to tell apart

    @property
    def algo(self) -> str:
        return "muzero" if DYNAMICS in self.networks else "alphazero"

    def problems(self, rules: "Rules | None") -> list[str]:
        """Why it cannot search in this game, or, for None, in an environment that is no board game."""
        if rules is None:
            missing = "the model searches with a board game's rules, and there are none here"
            return [missing] if self.algo == "alphazero" else []
        if rules.has_secrets:
            return [f"{rules.name} has hidden information, which the model's search would read"]
        if rules.has_chance != self.has_chance and self.algo == "alphazero":
            return [f"the model is for a game {'with' if self.has_chance else 'without'} chance"]
        sizes = (("players", self.n_players, rules.n_players), ("actions", self.n_actions, rules.n_actions))
        return [
            f"the model searches for {a} {what}, but {rules.name} has {b}" for what, a, b in sizes if a != b
        ]

    def to_json(self) -> str:
        networks = {name: base64.b64encode(data).decode() for name, data in self.networks.items()}
        return json.dumps({**vars(self), "networks": networks, "format_version": SEARCH_FORMAT_VERSION})

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], source: str) -> "SearchInfo | None":
        if SEARCH_KEY not in metadata:
            return None
        try:
            data = json.loads(metadata[SEARCH_KEY])
            if (version := data["format_version"]) <= SEARCH_FORMAT_VERSION:
                networks = {name: base64.b64decode(text) for name, text in data["networks"].items()}
                if networks.keys() not in ({PREDICTION}, {REPRESENTATION, DYNAMICS, PREDICTION}):
                    raise ValueError(f"its networks are {list(networks)}")
                sizes = int(data["n_actions"]), int(data["n_players"])
                chance = (bool(data["has_chance"]), int(data["n_outcomes"])) if version > 1 else (False, 0)
                return cls(networks, *sizes, bool(data["is_game"]), dict(data["settings"]), *chance)
        except WRONG_SHAPE as error:
            raise InputError(
                f"{source} has damaged search networks ({error!r}). Use another copy."
            ) from error
        raise InputError(f"{source} has search format version {version}. Upgrade Brainyard to open it.")
