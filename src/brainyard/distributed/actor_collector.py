"""Collecting from workers that play with their own copies of the brains."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, Protocol

from brainyard.core.protocols import Brain
from brainyard.core.seeds import derive_seed
from brainyard.core.system.timers import Timer
from brainyard.distributed.rollout_worker import Chunk, EnvReport
from brainyard.distributed.worker_env import WorkerEnv
from brainyard.learners.protocol import LearnerCapabilities
from brainyard.rollout.collector import Exchange, LocalCollector

POLICY_LAG = "Workers/Policy lag"


class Collected(Protocol):
    """What a collector needs of a behaviour in training."""

    capabilities: LearnerCapabilities

    @property
    def brain(self) -> Brain: ...


class _Request(NamedTuple):
    decisions: int  # how many had been handed on when it was given
    opts: int


class ActorCollector:
    """A collector whose workers decide by themselves. Each request carries the newest weights.

    All open requests add up to half an optimisation step, and one that is a whole step old is waited for. So
    no decision is more than two steps old when it is learned from, unless one exchange of all the agents is
    already over half a step. Once a behaviour appears whose brain cannot travel, the workers start afresh,
    and all decisions are made in this process.
    """

    def __init__(
        self,
        env: WorkerEnv,
        behaviors: Mapping[str, Collected],
        seed: int,
        *,
        newcomer: Callable[[str], Collected],
        timer: Timer,
        opts: Callable[[], int],
    ) -> None:
        self._env, self._timer, self._opts = env, timer, opts
        self._behaviors, self._newcomer = dict(behaviors), newcomer
        self._steps_per_opt = min(each.capabilities.steps_per_opt for each in behaviors.values())
        for each in behaviors.values():
            each.capabilities.expect_lag()
        self._central: LocalCollector | None = None
        self._decisions = 0
        self._shared: tuple[object, object] = None, None  # a version of the weights, and those weights
        self._versions: dict[int, object] = {}
        self.restart(seed)

    def restart(self, seed: int) -> None:
        if self._central:
            self._central.restart(seed)
        self._env.begin(seed)
        self._seed = seed
        self._requests: dict[int, _Request] = {}  # oldest first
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
        self._send_requests()
        self._arrived.update(env.answers() if self._next_slot() is None else env.answers(0))
        for lost in self._requests.keys() - self._arrived.keys() - env.working():
            del self._requests[lost]
        for name in env.specs.keys() - self._behaviors.keys():
            self._behaviors[name] = self._newcomer(name)
            self._behaviors[name].capabilities.expect_lag()
        if not all(each.capabilities.portable for each in self._behaviors.values()):
            seed = derive_seed(self._seed, "central")
            brains = {name: each.brain for name, each in self._behaviors.items()}
            self._central = LocalCollector(
                env, brains, seed, newcomer=lambda name: self._newcomer(name).brain, timer=self._timer
            )
        elif (slot := self._next_slot()) is not None:
            chunk, request = self._arrived.pop(slot), self._requests.pop(slot)
            for steps, _ in chunk.rows.values():
                steps.rules = env.capabilities.rules
            env.note(EnvReport({POLICY_LAG: self._opts() - request.opts}, {}))
            self._exchanges = chunk.exchanges()
            self._send_requests()

    def _next_slot(self) -> int | None:
        for slot, request in self._requests.items():
            if slot in self._arrived:
                return slot
            if self._decisions - request.decisions >= self._steps_per_opt:
                break
        return None

    def _send_requests(self) -> None:
        env = self._env
        version = self._opts(), len(self._behaviors), env.losses  # a lost worker's successor has no weights
        for slot in env.pool.free - self._arrived.keys():
            if self._shared[0] != version:
                portables = {
                    name: own() for name, x in self._behaviors.items() if (own := x.capabilities.portable)
                }
                self._shared = version, env.pool.share(portables)
            weights = self._shared[1] if self._versions.get(slot) != version else None
            self._versions[slot], self._requests[slot] = version, _Request(self._decisions, version[0])
            env.ask(slot, "play", weights, max(1, self._steps_per_opt // (2 * len(env.pool))))
