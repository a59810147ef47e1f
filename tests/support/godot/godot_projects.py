"""Copies of Godot projects with our addon in them, and running them without a trainer."""

import os
import shutil
import sys
from pathlib import Path

import toolchains
from linux_programs import linux_path, stand_in
from paths import ROOT

from brainyard.engines.godot.project import command_for, install_addon
from brainyard.engines.godot.settings import GodotSettings

PROBE = Path(__file__).with_name("probe")
PLUGIN_GAME = Path(__file__).with_name("plugin_game.py")
EXAMPLES = ROOT / "examples" / "godot"
# An autoload that prints each episode's total, and quits after enough of them.
SCOREKEEPER = """extends Node
var left := %d
func _ready() -> void:
	var agent: BrainyardAgent = get_tree().root.find_child("Agent", true, false)
	agent.episode_ended.connect(func(total: float) -> void:
		print("total ", total)
		left -= 1
		if not left: get_tree().quit())
"""
PRESET = """[preset.0]
name="Linux"
platform="Linux"
export_filter="all_resources"
include_filter=""
exclude_filter=""
[preset.0.options]
custom_template/release="%s"
"""


def copy_of(project, folder):
    """It also sets the environment so that Brainyard finds Godot, and Godot leaves the user's home alone."""
    copy = Path(shutil.copytree(project, Path(folder, project.name), ignore=shutil.ignore_patterns(".*")))
    install_addon(copy)
    os.environ["GODOT"] = str(toolchains.godot())
    os.environ["XDG_CONFIG_HOME"] = os.environ["XDG_DATA_HOME"] = str(Path(folder, "home").absolute())
    return copy.absolute()


def play_alone(project, *arguments):
    """What the game prints with no trainer. It is given a port on which none listens."""
    return toolchains.run(*command_for(project, GodotSettings()), "--port=1", *arguments, with_errors=True)


def give_brain(project, brain, episodes):
    """Gives the arena's first agent a brain, as the inspector would. The game then prints its scores."""
    arena = project / "arena.tscn"
    path = Path(brain).relative_to(project).as_posix()
    resource = f'[ext_resource type="Script" path="res://{path}" id="brain"]\n'
    text = arena.read_text().replace("[ext_resource", resource + "[ext_resource", 1)
    arena.write_text(text.replace("behavior = ", 'brain = ExtResource("brain")\nbehavior = ', 1))
    (project / "scorekeeper.gd").write_text(SCOREKEEPER % episodes)
    with (project / "project.godot").open("a") as settings:
        settings.write('\n[autoload]\n\nScorekeeper="*res://scorekeeper.gd"\n')


def export_game(project, folder):
    """The executable of a release export, as Debian's template makes it."""
    root = Path(os.environ.get("LINUX_GODOT") or toolchains.godot()).parent / "root"
    if not (template := root / "usr/bin/godot-template-release").exists():
        raise toolchains.MissingToolchainError("exporting a game is tested with Debian's export template")
    (folder := Path(folder).absolute()).mkdir()
    (project / "export_presets.cfg").write_text(PRESET % linux_path(template))
    ports = ["--lsp-port", 0, "--dap-port", 0]
    toolchains.run(
        *command_for(project, GodotSettings()), *ports, "--export-release", "Linux", folder / "run.bin"
    )
    # That template needs its own libraries, so it is started by their loader, beside which it seeks its data.
    libraries = next((root / "usr/lib").glob("*-linux-gnu"))
    loader, libraries, here = map(linux_path, (next(libraries.glob("ld-linux*")), libraries, folder))
    command = f'"{here}/run" --library-path "{libraries}:{libraries}/pulseaudio" "{here}/run.bin"'
    (game := folder / "start.x86_64").write_text(f'#!/bin/sh\nexec {command} "$@"\n', newline="\n")
    game.chmod(0o755)
    is_linux = sys.platform == "linux"
    toolchains.run("cp" if is_linux else stand_in(folder / "copy", "cp"), loader, folder / "run")
    return game if is_linux else stand_in(folder / "game", "sh", game)


def totals_in(printed):
    return [float(line.split()[1]) for line in printed.splitlines() if line.startswith("total ")]
