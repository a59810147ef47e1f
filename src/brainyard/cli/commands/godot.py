"""`brainyard godot init`."""

from pathlib import Path
from typing import Literal

from brainyard.cli.output import Output


def godot_command(action: Literal["init"], project: Path = Path(), /) -> Output:
    """Put Brainyard's addon into a Godot 4 project, or bring it up to date: brainyard godot init PROJECT.

    Args:
        action: init is the only one.
        project: The folder that holds project.godot.
    """
    from brainyard.engines.godot.project import install_addon

    files = install_addon(project)
    lines = [
        f"The addon is in {files[0].parent}. There is no plugin to enable.",
        "Add a BrainyardAgent node to your scene, and extend its script. Then run:",
        f'  brainyard train "godot:{project}"',
    ]
    return Output({"files": files}, lines)
