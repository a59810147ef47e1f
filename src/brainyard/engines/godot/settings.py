"""How Godot games are reached and started."""

from pydantic import Field

from brainyard.core.errors import InputError
from brainyard.engines.builds import Argument, RestartSettings

EDITOR_PORT = 11008
MAX_GAMES = 64
_FOR_LAUNCHES = ("godot", "scene", "arguments", "show", "action_repeat", "ignore_script_errors")


class GodotSettings(RestartSettings):
    """The `env_args` of a Godot target."""

    godot: str | None = None  # the engine's executable, for a project folder
    scene: str | None = None
    arguments: tuple[Argument, ...] = ()
    show: bool = False
    action_repeat: int | None = Field(default=None, ge=1)
    port: int = Field(default=EDITOR_PORT, ge=1, le=65_535)
    ignore_script_errors: bool = False
    as_json: bool = False  # our addon then speaks as Godot RL Agents' does
    seed: int | None = Field(default=None, ge=0)
    log_dir: str | None = None
    log_name: str = "Godot"

    def check(self, num_envs: int, *, is_started_by_us: bool) -> None:
        if not 1 <= num_envs <= (MAX_GAMES if is_started_by_us else 1):
            raise InputError(f"--num-envs must be from 1 to {MAX_GAMES}, and more than 1 needs godot:PATH.")
        idle = {"port"} if is_started_by_us else {*_FOR_LAUNCHES, *RestartSettings.model_fields}
        for key in sorted(self.model_fields_set & idle):
            whom = (
                "`godot`, which waits for Play" if is_started_by_us else "godot:PATH, which starts the game"
            )
            raise InputError(f"env_args.{key} is for {whom}. Leave it out.")
