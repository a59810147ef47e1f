"""Collecting from workers that play with their own copies of the brains."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from brainyard.core.protocols import Brain
from brainyard.core.seeds import derive_seed
from brainyard.core.system.timers import Timer
from brainyard.distributed.rollout_worker import Chunk, News
from brainyard.distributed.worker_env import WorkerEnv
from brainyard.rollout.collector import Exchange, LocalCollector

POLICY_LAG = "Workers/Policy lag"


class _Order(NamedTuple):
    decisions: int  # how many had been handed on when it was given
    opts: int


class ActorCollector:
    """Each order carries the newest weights, and all open orders add up to half an optimisation step.

    An order that is a whole step old is waited for. So no decision is more than two steps old when it is
    learned from, unless one exchange of all the agents is already over half a step. Once a behaviour appears
    whose brain cannot travel, the workers start afresh, and all decisions are made in this process.
    """

    def __init__(
        self,
        env: WorkerEnv,
        brains: Mapping[str, Brain],
        seed: int,
        *,
        newcomer: Callable[[str], Brain],
        timer: Timer,
        steps_per_opt: int,
        opts: Callable[[], int],
    ) -> None:
        self._env, self._brains, self._newcomer = env, dict(brains), newcomer
        self._timer, self._steps_per_opt, self._opts = timer, steps_per_opt, opts
        self._central: LocalCollector | None = None
        self._decisions = 0
        self._shared: tuple[Any, Any] = None, None  # a version of the weights, and those weights
        self._versions: dict[int, Any] = {}
        self.restart(seed)

    def restart(self, seed: int) -> None:
        if self._central:
            self._central.restart(seed)
        self._env.begin(seed)
        self._seed = seed
        self._orders: dict[int, _Order] = {}  # oldest first
        self._arrived: dict[int, Chunk] = {}
        self._exchanges: Iterator[Exchange] = iter(())

    def exchange(self) -> Exchange:
        if self._central:
            return self._central.exchange()
        if (exchange := next(self._exchanges, None)) is None:
            with self._timer["waiting for workers"]:
                self._take_chunk()
            exchange = next(self._exchanges, {})
        self._decisions += sum(steps.n_decisions for steps, _ in exchange.values())
        return exchange

    def _take_chunk(self) -> None:
        env = self._env
        self._give_orders()
        self._arrived.update(env.answers() if self._next_post() is None else env.answers(0))
        for silent in self._orders.keys() - self._arrived.keys():
            if not env.is_working(silent):
                del self._orders[silent]
        for name in env.specs.keys() - self._brains.keys():
            self._brains[name] = self._newcomer(name)
        if not all(hasattr(brain, "portable") for brain in self._brains.values()):
            seed = derive_seed(self._seed, "central")
            self._central = LocalCollector(
                env, self._brains, seed, newcomer=self._newcomer, timer=self._timer
            )
        elif (post := self._next_post()) is not None:
            chunk, order = self._arrived.pop(post), self._orders.pop(post)
            for steps, _ in chunk.rows.values():
                steps.rules = env.rules
            env.note(News({POLICY_LAG: self._opts() - order.opts}, {}))
            self._exchanges = chunk.exchanges()
            self._give_orders()

    def _next_post(self) -> int | None:
        for post, order in self._orders.items():
            if post in self._arrived:
                return post
            if self._decisions - order.decisions >= self._steps_per_opt:
                break
        return None

    def _give_orders(self) -> None:
        env = self._env
        version = self._opts(), len(self._brains), env.losses  # a lost worker's successor has no weights
        for post in env.free - self._arrived.keys():
            if self._shared[0] != version:
                portables = {name: brain.portable() for name, brain in self._brains.items()}  # type: ignore[attr-defined]
                self._shared = version, env.crew.share(portables)
            weights = self._shared[1] if self._versions.get(post) != version else None
            self._versions[post], self._orders[post] = version, _Order(self._decisions, version[0])
            env.ask(post, "play", weights, max(1, self._steps_per_opt // (2 * len(env.crew))))
