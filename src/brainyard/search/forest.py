"""Many trees in flat arrays, advancing together."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import BrainyardError
from brainyard.search import walk
from brainyard.search.results import MAX_LINE, SearchResults
from brainyard.search.settings import METHODS, SearchSettings
from brainyard.search.worlds import Arrivals, Moves, Positions, World

_COLLISIONS_PER_LEAF = 8


@dataclass(frozen=True)
class Subtree:
    """A part of a finished tree, from which a later search can go on."""

    nodes: np.ndarray
    edges: np.ndarray
    values: NDArray[np.float32]
    states: np.ndarray
    top: int = 0

    def after(self, actions: Sequence[int]) -> "Subtree | None":
        """The part below these moves, if the search got that far."""
        top = self.top
        for action in actions:
            node = self.nodes[top]
            edges = self.edges[node["first_edge"] :][: node["n_edges"]]
            children = edges["child"][(edges["action"] == action) & (edges["visits"] > 0)]
            if not len(children):
                return None
            top = int(children[0])
        return replace(self, top=top)


def bytes_per_tree(simulations: int, world: World) -> int:
    """The most that a tree can take. Of its edges, only the pages that hold legal moves are ever touched."""
    node = walk.NODE.itemsize + 4 * _value_rows(world) * world.n_players + world.state_bytes
    return (simulations + 1) * (node + _most_edges(world) * walk.EDGE.itemsize)


def _most_edges(world: World) -> int:
    return max(world.n_actions, world.n_outcomes)


def _value_rows(world: World) -> int:
    return (walk.ESTIMATE if world.n_outcomes else walk.REWARD) + 1


@lru_cache(8)
def halving_schedule(candidates: int, simulations: int) -> NDArray[np.int32]:
    """Sequential halving's plan. Row `m - 1` is for `m` candidates: each simulation's earlier visits."""
    schedule = np.tile(np.arange(simulations, dtype=np.int32), (candidates, 1))
    for count in range(2, candidates + 1):
        phases, alive = math.ceil(math.log2(count)), count
        sweeps: list[int] = []  # how many candidates each sweep visits
        while sum(sweeps) < simulations:
            sweeps += [alive] * max(1, simulations // (phases * alive))
            alive = max(2, alive // 2)
        schedule[count - 1] = np.repeat(np.arange(len(sweeps)), sweeps)[:simulations]
    return schedule


def _bytes_of(states: np.ndarray) -> NDArray[np.uint8]:
    return np.empty((len(states), 0), np.uint8) if states.dtype.hasobject else states.view(np.uint8)


class Forest:
    """Runs searches on one thread. Its arrays are kept from one search to the next."""

    def __init__(self, world: World, settings: SearchSettings) -> None:
        self._world, self._settings = world, settings
        self._capacity, self._most_edges = settings.simulations + 1, _most_edges(world)
        given = {
            **vars(settings),
            "method": METHODS.index(settings.method),
            "n_actions": world.n_actions,
            "by_siblings": settings.normalization == "siblings",
            "solve": settings.solve and world.bounds is not None,  # no number of points is a certain best
        }
        self._rule = np.array([tuple(given[name] for name in walk.RULE.names or ())], walk.RULE)
        candidates = min(settings.candidates, world.n_actions) if settings.method == "gumbel" else 1
        self._schedule = halving_schedule(candidates, settings.simulations)
        self._scratch = np.empty(max(world.n_actions, world.n_players))
        self._collisions = np.empty(_COLLISIONS_PER_LEAF * settings.leaves_per_call, np.int32)
        self._room = 0

    def search(
        self,
        positions: Positions,
        noise: NDArray[np.float64],
        subtrees: Sequence[Subtree | None],
        on_round: Callable[[], None],
    ) -> SearchResults:
        """Searches each position. `noise` has a Gumbel or a gamma variate for each tree and action."""
        roots = self._world.begin(positions)
        self._make_room(roots.states)
        trees, count, states = self._trees, len(roots.states), self._states
        width = count * self._settings.leaves_per_call
        leaves, grown = np.zeros((2, walk.BY_CHANCE + 1, width), np.int64)
        parents = np.empty((width, *states.shape[1:]), states.dtype)
        forest = (self._rule, trees, self._nodes, self._edges, self._values, _bytes_of(states), noise)
        fixed = (*forest, self._schedule, self._scratch, self._collisions, _bytes_of(parents))

        def advance(arrivals: Arrivals, count: int, *, gathers: bool = True) -> int:
            if states.dtype.hasobject:  # compiled code cannot move these
                states[grown[walk.LEAF, :count]] = arrivals.states[:count]
            # One by one, since a single tree's rounds are so short that joining tuples would show.
            new, to_play, legal, logits, values, rewards, is_over, (outcomes, chances) = arrivals
            gathered = walk.advance(
                *fixed, gathers, leaves, grown, count, _bytes_of(new), to_play, legal, logits, values,
                rewards, is_over, outcomes, chances,
            )  # fmt: skip
            if gathered == walk.NOWHERE:
                raise BrainyardError("The network gave NaN, infinity or too few answers during a search.")
            if states.dtype.hasobject:
                parents[:gathered] = states[leaves[walk.PARENT, :gathered]]
            return gathered

        grown[walk.LEAF, :count] = trees["root"]
        advance(roots, count, gathers=False)
        for number, subtree in enumerate(subtrees):
            if subtree:
                self._graft(trees[number], subtree)
        if self._settings.dirichlet_fraction:
            walk.mix_priors(trees, self._nodes, self._edges, noise, self._settings.dirichlet_fraction)
        count = advance(roots, 0)
        while count:
            leaves, grown = grown, leaves
            moves = Moves(
                grown[walk.ACTION, :count], grown[walk.MOVER, :count], grown[walk.BY_CHANCE, :count]
            )
            count = advance(self._world.advance(parents[:count], moves), count)
            on_round()
        return self._results(noise)

    def subtree(self, tree: int) -> Subtree:
        """A copy of one tree of the last search."""
        root, stop = int(self._trees["root"][tree]), self._trees[tree]
        nodes = np.empty(stop["next_node"] - root, walk.NODE)
        edges = np.empty(stop["next_edge"] - root * self._most_edges, walk.EDGE)
        order = np.empty(len(nodes), np.int64)
        walk.copy_subtree(self._nodes, self._edges, root, nodes, edges, 0, 0, order)
        return Subtree(nodes, edges, self._values[order], self._states[order])

    def _make_room(self, roots: np.ndarray) -> None:
        count, world = len(roots), self._world
        if count > self._room:
            self._room, size = count, count * self._capacity
            self._nodes = np.empty(size, walk.NODE)
            self._edges = np.empty(size * self._most_edges, walk.EDGE)
            self._values = np.empty((size, _value_rows(world), world.n_players), np.float32)
            self._states = np.empty((size, *roots.shape[1:]), roots.dtype)
        trees = self._trees = np.zeros(count, walk.TREE)
        places = np.arange(count) * self._capacity
        trees["root"], trees["next_node"], trees["next_edge"] = places, places + 1, places * self._most_edges
        trees["low"], trees["high"] = world.bounds or (np.inf, -np.inf)

    def _graft(self, tree: np.void, subtree: Subtree) -> None:
        root, order = int(tree["root"]), np.empty(len(subtree.nodes), np.int64)
        first_edge = root * self._most_edges
        n_nodes, n_edges = walk.copy_subtree(
            subtree.nodes, subtree.edges, subtree.top, self._nodes, self._edges, root, first_edge, order
        )
        self._values[root : root + n_nodes] = subtree.values[order[:n_nodes]]
        self._states[root : root + n_nodes] = subtree.states[order[:n_nodes]]
        tree["next_node"], tree["next_edge"] = root + n_nodes, first_edge + n_edges
        tree["started"] = self._edges["visits"][first_edge:][: self._nodes["n_edges"][root]].sum()

    def _results(self, noise: NDArray[np.float64]) -> SearchResults:
        roots = self._trees["root"]
        shape = (len(roots), self._world.n_actions)
        visits, q_values = np.zeros(shape, np.int64), np.full(shape, np.nan, np.float32)
        priors, policy = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        best_values = np.empty((len(roots), self._world.n_players), np.float32)
        lines = np.full((len(roots), MAX_LINE), walk.NOWHERE, np.int64)
        arrays = (self._rule, self._trees, self._nodes, self._edges, self._values)
        walk.read_out(*arrays, noise, self._scratch, visits, priors, q_values, policy, best_values, lines)
        return SearchResults(
            actions=lines[:, 0].copy(),
            to_play=self._nodes["player"][roots],
            visits=visits,
            priors=priors,
            q_values=q_values,
            policy=policy,
            values=self._values[roots, walk.MEAN],
            best_values=best_values,
            is_solved=self._nodes["proof"][roots] != walk.NOWHERE,
            lines=lines,
        )
