"""Exporting a model as source code."""

import re
from pathlib import Path

from brainyard.brains.model import Model
from brainyard.core.errors import BrainyardError, InputError, refusal_listing
from brainyard.core.system.files import write_atomically
from brainyard.export.description import words_of
from brainyard.export.godot_onnx import for_godot
from brainyard.export.writer import SIGNATURE, Writer

GODOT_ONNX = "godot-onnx"


def source_of(model: Model, language: str, name: str | None = None) -> dict[str, str]:
    """Each file's text by its name: the brain, an example, a self-test, and JavaScript's types."""
    if problems := model.problems():
        raise refusal_listing(f"{model.source} cannot be used", problems)
    writer = Writer(model, words_of(name or model.info.behavior))
    _check(writer, model.source)
    return writer.files(language)


def files_of(model: Model, form: str, name: str | None = None) -> dict[str, bytes]:
    """The same as bytes, also for the form that is no language."""
    if form == GODOT_ONNX:
        return {f"{'_'.join(words_of(name or model.info.behavior))}.onnx": for_godot(model)}
    return {file: text.encode() for file, text in source_of(model, form, name).items()}


def write_files(files: dict[str, bytes], folder: Path) -> list[Path]:
    """Writes over an earlier export, but keeps its example, which is the user's to change."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    paths = {folder / name: text for name, text in files.items()}
    wanted = {path: text for path, text in paths.items() if not (_is_example(path) and path.exists())}
    for path in wanted:
        if path.exists() and SIGNATURE.encode() not in path.read_bytes()[:100]:
            raise InputError(
                f"{path} exists, and was not exported by Brainyard. Give another --out or --name."
            )
    for path, text in wanted.items():
        write_atomically(path, text)
    return list(paths)


def _is_example(path: Path) -> bool:
    return bool(re.search("(_e|E)xample$", path.stem))


def _check(writer: Writer, source: str) -> None:
    """Runs the Python form's self-test, so that a graph that was misread is never written in any language."""
    brain, _, test = writer.files("python").values()
    names = {"__name__": "exported"}
    exec(brain, names)
    try:
        exec(re.sub(r"^from \w+ import Brain$", "", test, count=1, flags=re.MULTILINE) + "test()", names)
    except AssertionError as error:
        raise BrainyardError(
            f"As source code, {source} would not decide as it does now ({error}). Ship its ONNX file."
        ) from None
