"""The one search, for any number of positions."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError
from brainyard.core.system.machine import usable_cores
from brainyard.search.forest import Forest, Subtree, bytes_per_tree
from brainyard.search.results import SearchResults
from brainyard.search.settings import SearchSettings
from brainyard.search.worlds import Positions, World

MAX_TREE_BYTES = 2**31
_FOREST_BYTES = 2**28
_MAX_TREES_PER_FOREST = 512
# With fewer leaves in a network call, a thread spends its time waiting for the GIL.
_MIN_LEAVES_PER_THREAD = 96


class _Abandoned(Exception):
    pass


class Search:
    """Shares positions among threads, each with its own world from `make_world`. One caller at a time."""

    def __init__(
        self,
        make_world: Callable[[], World],
        settings: SearchSettings,
        rng: np.random.Generator,
        *,
        threads: int | None = None,
    ) -> None:
        self.settings, self._make_world, self._rng = settings, make_world, rng
        world = make_world()
        self._threads = threads or (usable_cores() if world.suits_threads else 1)
        self._n_actions = world.n_actions
        size = bytes_per_tree(settings.simulations, world)
        if size > MAX_TREE_BYTES:
            raise InputError(
                f"{settings.simulations:,} simulations over {world.n_actions:,} actions need more than "
                "2 GiB for one tree. Ask for fewer."
            )
        self._max_trees = min(max(1, _FOREST_BYTES // size), _MAX_TREES_PER_FOREST)
        self._forests = [Forest(world, settings)]

    def run(self, positions: Positions, subtrees: list[Subtree | None] | None = None) -> SearchResults:
        """Search until every root has had its simulations.

        Trees go on from their entries in `subtrees`, which are replaced by the finished trees.
        """
        count, settings = len(positions.legal), self.settings
        if positions.legal.shape[1] != self._n_actions or not positions.legal.any(axis=1).all():
            raise InputError(f"A search needs at least one legal action among {self._n_actions}.")
        noise = self._noise(positions.legal.shape)
        busy_threads = count * settings.leaves_per_call // _MIN_LEAVES_PER_THREAD
        threads = max(1, min(self._threads, count, busy_threads))
        while len(self._forests) < threads:
            self._forests.append(Forest(self._make_world(), settings))
        has_failed = threading.Event()

        def check() -> None:
            if has_failed.is_set():
                raise _Abandoned

        def search_share(thread: int) -> list[SearchResults]:
            forest, parts = self._forests[thread], []
            first, end = count * thread // threads, count * (thread + 1) // threads
            for start in range(first, end, self._max_trees):
                rows = slice(start, min(start + self._max_trees, end))
                earlier = subtrees[rows] if subtrees else []
                parts.append(forest.search(positions.rows(rows), noise[rows], earlier, check))
                if subtrees:
                    subtrees[rows] = [forest.subtree(tree) for tree in range(len(earlier))]
            return parts

        if threads == 1:
            return self._sampled(SearchResults.joined(search_share(0)))
        with ThreadPoolExecutor(threads - 1) as pool:
            jobs = [pool.submit(search_share, thread) for thread in range(1, threads)]
            try:
                parts = search_share(0) + [part for job in jobs for part in job.result()]
            except BaseException:
                has_failed.set()
                raise
        return self._sampled(SearchResults.joined(parts))

    def _noise(self, shape: tuple[int, ...]) -> NDArray[np.float64]:
        settings = self.settings
        if settings.gumbel_scale:
            return self._rng.gumbel(scale=settings.gumbel_scale, size=shape)
        if settings.dirichlet_fraction:
            return self._rng.gamma(settings.dirichlet_alpha, size=shape)
        return np.zeros(shape)

    def _sampled(self, results: SearchResults) -> SearchResults:
        """With a temperature, moves are drawn from the policy, unless the result is certain."""
        if not self.settings.temperature:
            return results
        with np.errstate(divide="ignore"):
            scores = np.log(results.policy) / self.settings.temperature
        drawn = (scores + self._rng.gumbel(size=scores.shape)).argmax(axis=1)
        return results._replace(actions=np.where(results.is_solved, results.actions, drawn))
