"""Players of a board game, whose searches run together behind an evaluator set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from brainyard.brains.searching.evaluators import SEARCH, Evaluators, Generation
from brainyard.core.errors import InputError
from brainyard.core.specs import require_fit
from brainyard.games.board import Board
from brainyard.games.rules import Rules
from brainyard.search.forest import Subtree
from brainyard.search.results import SearchStats
from brainyard.search.search import Search
from brainyard.search.settings import SearchSettings
from brainyard.search.worlds import Positions

_MAX_DEFAULT_LEAVES = 16
# A tree gathers no more than this share of its simulations at once, so its choices stay well informed.
_SIMULATIONS_PER_LEAF = 48


class _Finished(NamedTuple):
    """A player's latest search, with its tree."""

    board: Board
    stats: SearchStats
    generation: Generation
    tree: Subtree | None

    def tree_for(self, board: Board, generation: Generation) -> Subtree | None:
        known = len(self.board.moves)
        is_later = board.rules is self.board.rules and board.moves[:known] == self.board.moves
        # Among three players, a proof holds only for the one who was to move.
        is_valid = generation is self.generation and (
            board.rules.n_players < 3 or board.to_play == self.board.to_play
        )
        tree = self.tree.after(board.moves[known:]) if self.tree and is_later and is_valid else None
        if tree is None:
            return None
        top = Board(board.rules, tree.states[tree.top])
        return tree if np.array_equal(top.view.features, board.view.features) else None


_Request = tuple[Board, _Finished | None]  # with the player's search before it


class PlayerFactory:
    """Makes players that share their settings. `search` changes the model's own search settings."""

    def __init__(
        self,
        evaluators: Evaluators,
        simulations: int | None = None,
        *,
        seed: int | None = None,
        **search: object,
    ) -> None:
        self.evaluators = evaluators
        self._given = search if simulations is None else {**search, "simulations": simulations}
        self._settings_for(evaluators.generations.current())
        self._rng = np.random.default_rng(seed)
        self._search: tuple[Generation, Rules, Search] | None = None

    @property
    def settings(self) -> SearchSettings:
        return self._settings_for(self.evaluators.generations.current())

    def _settings_for(self, generation: Generation) -> SearchSettings:
        settings = generation.networks.settings
        leaves = settings(**self._given).simulations // _SIMULATIONS_PER_LEAF
        return settings(**{"leaves_per_call": min(max(leaves, 1), _MAX_DEFAULT_LEAVES), **self._given})

    def player(self, seat: int | None = None) -> "Player":
        """A new player. Without a seat, it moves for whoever is to play."""
        seats = self.evaluators.generations.current().networks.info.n_players
        if seat is not None and seat not in range(seats):
            raise InputError(f"The seat must be from 0 to {seats - 1}, not {seat!r}.")
        return Player(self, seat)

    def __str__(self) -> str:
        settings = {"model": self.evaluators, **self.settings.in_use()}
        return "\n".join(f"{name:20}{value}" for name, value in settings.items())

    def _search_batch(self, rules: Rules, requests: Sequence[_Request]) -> list[_Finished]:
        """Searches a batch on the evaluators' thread, with one generation from start to end."""
        generation = self.evaluators.generations.current()
        networks = generation.networks
        if self._search is None or self._search[:2] != (generation, rules):
            require_fit(generation.spec, rules.spec, networks.source)
            search = Search(lambda: networks.world(rules), self._settings_for(generation), self._rng)
            self._search = generation, rules, search
        trees = [last and last.tree_for(board, generation) for board, last in requests]
        # An imagined state is no real position, and sequential halving plans for an empty tree.
        reuses = networks.needs_rules and self._search[2].settings.method != "gumbel"
        positions = Positions.of(rules, rules.batch([board.state for board, _ in requests]))
        results = self._search[2].run(positions, trees if reuses else None)
        return [
            _Finished(board, results.stats(row), generation, trees[row])
            for row, (board, _) in enumerate(requests)
        ]


@dataclass(frozen=True)
class _SearchWork:
    """A queue's work. It is equal for all players of one factory and game, so they share a batch."""

    factory: PlayerFactory
    rules: Rules

    def __call__(self, requests: Sequence[_Request]) -> list[_Finished]:
        return self.factory._search_batch(self.rules, requests)


class Player:
    """Chooses moves in one game at a time. It goes on from the part of its last tree that play reaches."""

    def __init__(self, factory: PlayerFactory, seat: int | None) -> None:
        self.seat, self._factory = seat, factory
        self._queue = factory.evaluators.queues[SEARCH]
        self._last: _Finished | None = None

    @property
    def stats(self) -> SearchStats | None:
        """What the latest search found."""
        return self._last.stats if self._last else None

    @property
    def generation(self) -> int | None:
        """How many times the model had been reloaded when the latest search began."""
        return self._last.generation.number if self._last else None

    def choose(self, board: Board) -> int:
        """The move, for callers on threads."""
        return self._keep(self._queue.submit(self._work_for(board), (board, self._last)).result())

    async def play(self, board: Board) -> int:
        """The move, for callers in asyncio."""
        return self._keep(await self._queue.ask(self._work_for(board), (board, self._last)))

    def _keep(self, finished: _Finished) -> int:
        self._last = finished
        return finished.stats.action

    def _work_for(self, board: Board) -> _SearchWork:
        if not isinstance(board, Board):
            raise InputError(f"A player needs a board from brainyard.new_board, not {type(board).__name__}.")
        if board.to_play is None:
            raise InputError("The game is over, so there is no move to make.")
        if self.seat not in (None, board.to_play):
            raise InputError(f"This player has seat {self.seat}, but it is seat {board.to_play}'s turn.")
        return _SearchWork(self._factory, board.rules)
