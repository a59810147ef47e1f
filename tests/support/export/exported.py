"""Exports a model, builds it with its language's real toolchain, and runs it on rows of numbers."""

import json
import os
import sys
from pathlib import Path

import jinja2
import numpy as np
import toolchains
from toolchains import run

from brainyard.export.api import files_of, write_files
from brainyard.export.lowering import spec_of
from brainyard.export.network import Network

DRIVERS = Path(__file__).with_name("drivers")
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
# MinGW has none.
SANITIZERS = [] if sys.platform == "win32" else ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def csharp(output, sources, *, pack="Microsoft.NETCore.App.Ref", references=()):
    """Compiles with Roslyn itself, which needs no NuGet. Gives the command that runs the result."""
    sdk = toolchains.dotnet()
    libraries = max(sdk.glob(f"packs/{pack}/*/ref/*"))
    flags = ["-nologo", "-optimize", "-warnaserror", "-langversion:8", f"-out:{output}"]
    flags += [f"-r:{each}" for each in (*libraries.glob("*.dll"), *references)]
    flags += ["-target:library"] * pack.startswith("NETStandard")
    run(sdk / "dotnet", max(sdk.glob("sdk/*/Roslyn/bincore/csc.dll")), *flags, *sources)
    framework = {"name": "Microsoft.NETCore.App", "version": libraries.parents[1].name}
    options = {"framework": framework, "configProperties": {"System.Globalization.Invariant": True}}
    output.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))
    return [sdk / "dotnet", output]


def in_godot(script, *arguments):
    """What a script prints. Godot exits with 0 after a script's error, so its log is read too."""
    environment = {**os.environ, "HOME": str(script.parent)}
    command = [
        toolchains.godot(),
        "--headless",
        "--quit-after",
        2,
        "--path",
        script.parent,
        "--script",
        script.name,
    ]
    printed = run(*command, "--", *arguments, env=environment, with_errors=True)
    assert "ERROR" not in printed and "WARNING" not in printed, printed
    return printed


class Exported:
    """One brain in one language. `driver` names the program around it, among the templates in `drivers/`."""

    def __init__(self, model, language, folder, *, driver="decide", c_flags=("-O1", *SANITIZERS)):
        self.language, self.folder = language, Path(folder).absolute()
        self.spec = spec_of(model, Network(model.data, model.source))
        self.paths = write_files(files_of(model, language), self.folder)
        brain = self.paths[0]
        program = self.folder / f"{driver}{self.paths[1].suffix}"
        words = brain.stem.split("_")
        program.write_text(
            jinja2.Template((DRIVERS / f"{program.name}.jinja").read_text(), trim_blocks=True).render(
                name=brain.stem,
                type="".join(map(str.capitalize, words)) if language == "c" else brain.stem,
                sizes=[each.size for each in self.spec.with_frames(1).observations],
                actions=self.spec.actions,
                search=model.search,
            )
        )
        self._command = {
            "c": lambda: self._c(program, c_flags),
            "cs": lambda: self._csharp(program),
            "js": lambda: [toolchains.node(), program],
            "gdscript": lambda: [program],
            "python": lambda: [sys.executable, "-W", "error", program],
        }[language]()

    def run(self, *arguments):
        return (in_godot if self.language == "gdscript" else run)(*self._command, *arguments)

    def answers(self, numbers, width, *arguments):
        """The rows that the program writes, having read these numbers."""
        given, taken = self.folder / "in.bin", self.folder / "out.bin"
        np.asarray(numbers, "<f4").tofile(given)
        taken.unlink(missing_ok=True)
        self.run(given, taken, *arguments)
        return np.fromfile(taken, "<f4").reshape(-1, width)

    def decide(self, observations, masks, resets=0, *, deterministic=None, seed=0, level=1):
        """One agent's continuous actions, scores and choices, with a row for each decision."""
        count, actions = len(masks), self.spec.actions
        flat = [each.reshape(count, -1) for each in observations]
        rows = np.column_stack([np.broadcast_to(resets, count), *flat, masks])
        ends = np.cumsum([actions.continuous_size, actions.mask_size, len(actions.starts)])
        mode = -1 if deterministic is None else int(deterministic)
        return np.split(self.answers(rows, ends[-1], mode, seed, level), ends[:-1], axis=1)

    def run_own_programs(self):
        """Runs the example, and gives what the self-test prints."""
        example, test = self.paths[1:3]
        if self.language == "c":
            run(*self._c(example, []))
            run(toolchains.gcc("g++"), "-xc++", "-std=c++11", *STRICT, test, "-o", self.folder / "cpp")
            return run(self.folder / "cpp")
        if self.language in ("cs", "gdscript"):
            ours = self.run()  # with no arguments, the driver calls them
            return ours if self.language == "cs" else in_godot(test)
        run(*self._command[:-1], example)
        return run(*self._command[:-1], test)

    def _c(self, program, flags):
        run(toolchains.gcc(), "-std=c99", *STRICT, *flags, program, "-o", program.with_suffix(""), "-lm")
        return [program.with_suffix("")]

    def _csharp(self, program):
        csharp(library := self.folder / "Brain.dll", self.paths, pack="NETStandard.Library.Ref")
        return csharp(self.folder / "Program.dll", [program], references=[library])
