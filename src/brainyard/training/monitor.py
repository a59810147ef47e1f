"""The trainer's side of `diagnostics.run_monitor`."""

import time
from collections.abc import Mapping

from brainyard.core.protocols import Env
from brainyard.diagnostics import run_monitor
from brainyard.envs.targets import rules_in
from brainyard.rollout.collector import Exchange
from brainyard.runs.folder import RunFolder
from brainyard.training.behavior import BehaviorState

_SECONDS_BETWEEN_VISITS = run_monitor.SECONDS_BETWEEN_CHECKS


class RunMonitor(run_monitor.RunMonitor):
    def __init__(self, folder: RunFolder, behaviors: Mapping[str, BehaviorState], env: Env) -> None:
        goal = getattr(env, "reward_threshold", None)
        super().__init__(folder, None if goal is None else float(goal))
        self._behaviors = {} if rules_in(env) or getattr(env, "is_recording", False) else behaviors

    def watch(self, exchange: Exchange) -> None:
        for name in [name for name in self._behaviors if name not in self._monitors]:
            behavior = self._behaviors[name]
            settings = getattr(behavior.learner, "settings", None)
            self.add_behavior(
                name,
                behavior.spec,
                is_normalised=getattr(getattr(behavior.learner, "network", None), "normalize", True),
                needs_reward=not (getattr(settings, "gail", None) or getattr(settings, "demo_path", None)),
                is_self_play=bool(behavior.sparring),
            )
        super().watch(exchange)

    @property
    def is_due(self) -> bool:
        return super().is_due or time.monotonic() - self._checked_at >= _SECONDS_BETWEEN_VISITS
