"""Filling a language's templates with a model's program."""

from dataclasses import dataclass
from functools import cached_property, partial

import jinja2
import numpy as np

from brainyard import __version__
from brainyard.brains.levels import NAMED_LEVELS, Handicap
from brainyard.brains.model import Model
from brainyard.export import syntax
from brainyard.export.description import describe
from brainyard.export.lowering import Lowering, spec_of
from brainyard.export.network import Network
from brainyard.export.vectors import TOLERANCE, Vector, record_vectors
from brainyard.games.chance import GOLDEN, MAX_BRANCHES

# How a generated file's first line begins, after its comment marker.
SIGNATURE = "Exported by Brainyard"


@dataclass(frozen=True)
class Language:
    """`files` has the name that each of its templates is written to, with the brain's own first."""

    syntax: syntax.Syntax
    files: dict[str, str]
    has_search: bool = False


def _named(suffix: str, brain: str = "") -> dict[str, str]:
    extras = {f"{role}.{suffix}": f"{{snake}}_{role}.{suffix}" for role in ("example", "test")}
    return {f"brain.{brain or suffix}": f"{{snake}}.{brain or suffix}", **extras}


LANGUAGES = {
    "c": Language(syntax.C, _named("c", brain="h")),
    "cs": Language(
        syntax.CSHARP,
        {"brain.cs": "{Pascal}.cs", "example.cs": "{Pascal}Example.cs", "test.cs": "{Pascal}Test.cs"},
        has_search=True,
    ),
    "js": Language(syntax.JAVASCRIPT, _named("mjs") | {"brain.d.mts": "{snake}.d.mts"}, has_search=True),
    "gdscript": Language(syntax.GDSCRIPT, _named("gd")),
    "python": Language(syntax.PYTHON, _named("py")),
}


class Writer:
    """Writes one model in any language. `words` make up its identifiers."""

    def __init__(self, model: Model, words: list[str]) -> None:
        self._model, self._network = model, Network(model.data, model.source)
        self._spec = spec_of(model, self._network)
        self._logits, self._is_greedy = self._network.logits()
        snake = "_".join(words)
        self.names = {"snake": snake, "UPPER": snake.upper(), "Pascal": "".join(map(str.capitalize, words))}

    def files(self, language: str) -> dict[str, str]:
        """Each file's text, by its name."""
        own = LANGUAGES[language]
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("brainyard.export", f"templates/{language}"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters |= {
            "base64": syntax.base64_lines,
            "comment": syntax.comment,
            "number": own.syntax.number,
            "numbers": own.syntax.numbers,
            "step": partial(own.syntax.step, own=self.names["snake"]),
        }
        facts = self._facts(own)
        return {
            name.format(**self.names): templates.get_template(f"{template}.jinja").render(facts)
            for template, name in own.files.items()
        }

    @cached_property
    def _vectors(self) -> list[Vector]:
        return record_vectors(self._model, self._spec, self._logits)

    def _facts(self, language: Language) -> dict[str, object]:
        model, spec = self._model, self._spec
        search, levels = model.search if language.has_search else None, model.levels
        program = Lowering(model, self._network).program(with_search=bool(search))
        notes = list(describe(model, spec))
        if model.search and not search:
            notes.append(
                "This is the model's bare policy. It is stronger with its search, in JavaScript or C#."
            )
        return {
            **self.names,
            "signature": f"{SIGNATURE} {__version__}.",
            "description": notes,
            "program": program,
            "uses": program.uses,
            "has_bytes": any(each.as_bytes for each in program.constants),
            "sizes": [each.size for each in spec.with_frames(1).observations],
            "actions": spec.actions,
            "spec": spec,
            "is_deterministic": model.plays_deterministically,
            "is_greedy": self._is_greedy,
            "named_levels": NAMED_LEVELS,
            "levels": levels and Handicap(*np.transpose(levels.policy)),
            "search_levels": search and levels and Handicap(*np.transpose(levels.search)),
            "search": search,
            "chance": search and search.has_chance and _chance_constants(),
            "settings": search and _search_settings(model),
            "vectors": self._vectors,
            "tolerance": TOLERANCE,
        }


def _chance_constants() -> dict[str, float]:
    from brainyard.search import walk, worlds  # here, since they import numba

    return {
        "branches": MAX_BRANCHES,
        "golden": GOLDEN,
        "luck": walk.LUCK_PER_ERROR,
        "rare": worlds.RARE_OUTCOME,
    }


def _search_settings(model: Model) -> object:
    from brainyard.brains.searching.networks import SearchNetworks  # here, since it imports numba

    assert model.search
    return SearchNetworks(model.search, model.source).settings()
