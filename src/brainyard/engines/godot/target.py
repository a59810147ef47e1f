"""The targets `godot`, which waits for Play, and `godot:PATH`, which is a project or an exported game."""

from pathlib import Path

from brainyard.core.errors import InputError
from brainyard.core.system.machine import usable_cores
from brainyard.engines.builds import files_of_build
from brainyard.engines.godot.env import GodotEnv
from brainyard.engines.godot.project import PROJECT_FILE, files_in, project_at
from brainyard.envs.target import EnvArgs, Target

_USUAL_GAMES = 4
_SOURCES = (".gd", ".cs", ".tscn", ".tres")


class GodotTarget(Target):
    is_external = True

    def __init__(self, text: str) -> None:
        self._path, self.reference = text.partition(":")[2].strip() or None, text
        self.name = (
            (project_at(self._path) or Path(self._path).with_suffix("")).resolve().name
            if self._path
            else "godot"
        )
        self.has_second_copy = self._path is not None

    def open(self, num_envs: int | None, env_args: EnvArgs) -> GodotEnv:
        # Most of the time goes to the game, and each runs on one core.
        usual = min(usable_cores(), _USUAL_GAMES) if self._path and not env_args.get("show") else 1
        return GodotEnv(self._path, **{**env_args, "num_envs": num_envs or usual})

    def open_visible(self, env_args: EnvArgs) -> GodotEnv:
        raise InputError(
            "Godot draws its own window. To watch a model there, export it with `brainyard export --to "
            "gdscript`, and press Play."
        )

    def source_files(self) -> list[Path]:
        if not self._path:
            return []
        if project := project_at(self._path):
            return [project / PROJECT_FILE, *(each for each in files_in(project) if each.suffix in _SOURCES)]
        return files_of_build(self._path)

    def training_arguments(self, env_args: EnvArgs, seed: int, log_dir: Path | None) -> EnvArgs:
        return {"seed": seed, "log_dir": log_dir and str(log_dir), **env_args}

    def evaluation_arguments(self, env_args: EnvArgs, seed: int, log_dir: Path, beside: int) -> EnvArgs:
        return {**env_args, "seed": seed, "log_dir": str(log_dir), "log_name": "Evaluation"}
