"""How players are reached and started, under `mlagents-learn`'s names."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import Field

from brainyard.core.errors import InputError
from brainyard.core.settings import Settings
from brainyard.engines.builds import Argument, RestartSettings
from brainyard.engines.unity.float_order import Order
from brainyard.engines.unity.wire import BASE_PORT, EDITOR_PORT, PORT_FLAG

MAX_BUILDS = 256


class Connection(RestartSettings):
    """The keys that are also in ML-Agents' `env_settings`."""

    base_port: int = Field(default=BASE_PORT, ge=1, le=65_535)
    num_areas: int = Field(default=1, ge=1, lt=2**31)


class Engine(Settings):
    """What a player is told on the engine channel, with ML-Agents' defaults."""

    width: int = 84
    height: int = 84
    quality_level: int = 5
    time_scale: float = 20
    target_frame_rate: int = -1
    capture_frame_rate: int = 60


class UnitySettings(Connection):
    arguments: tuple[Argument, ...] = ()
    editor_port: int = Field(default=EDITOR_PORT, ge=1, le=65_535)
    host: str | None = None
    seed: int | None = Field(default=None, ge=0)
    no_graphics: bool = False
    no_graphics_monitor: bool = False
    engine: Mapping[str, float] = Field(default_factory=dict)
    float_images: Order | None = None
    log_dir: str | None = None
    log_name: str = "Player"

    def ports(self, num_envs: int, *, is_editor: bool) -> range:
        if is_editor and num_envs != 1:
            raise InputError("The Editor is one environment. For --num-envs, name a build with --env.")
        if not 1 <= num_envs <= MAX_BUILDS or self.base_port + num_envs > 65_536:
            raise InputError(f"--num-envs must be from 1 to {MAX_BUILDS}, and its ports below 65536.")
        first = self.editor_port if is_editor else self.base_port
        return range(first, first + num_envs)

    def log_file(self, number: int) -> Path | None:
        if not self.log_dir or "-logfile" in map(str.lower, self.arguments):
            return None
        return Path(self.log_dir, f"{self.log_name}-{number}.log").absolute()

    def arguments_for(self, number: int) -> list[str]:
        is_blind = self.no_graphics or (self.no_graphics_monitor and number > 0)
        log_file = self.log_file(number)
        return [
            *(["-nographics", "-batchmode"] if is_blind else []),
            *(PORT_FLAG, str(self.base_port + number)),
            *(["-logFile", str(log_file)] if log_file else []),
            *self.arguments,
        ]
