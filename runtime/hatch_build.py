"""Builds brainyard-runtime from the packages of ../src that a game imports."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PARTS = ("__init__.py", "py.typed", "agents", "brains", "core", "games", "search")


class GamePackages(BuildHookInterface):
    def initialize(self, version, build_data):
        root = Path(self.root)
        # A source archive holds its own copy.
        source = root / "brainyard" if (root / "brainyard").is_dir() else root.parent / "src" / "brainyard"
        build_data["force_include"] |= {str(source / part): f"brainyard/{part}" for part in PARTS}
