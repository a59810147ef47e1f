"""`environment_parameters`, in ML-Agents' three forms: a number, a sampler, or a curriculum of those."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from brainyard.core.errors import SettingsError
from brainyard.core.samplers import Parameter, Sampler
from brainyard.core.seeds import derive_seed
from brainyard.core.settings import Settings, nested


class _Draw(Settings):
    seed: int = Field(default=-1, ge=-1, lt=2**31)  # -1 derives one from the run's


class _Constant(_Draw):
    value: float = 0.0


class _Uniform(_Draw):
    min_value: float = 0.0
    max_value: float = 1.0


class _Gaussian(_Draw):
    mean: float = 1.0
    st_dev: float = Field(default=1.0, ge=0)


class _MultiRange(_Draw):
    intervals: tuple[tuple[float, float], ...] = Field(default=((0.0, 1.0),), min_length=1)


_DRAWS: dict[str, type[_Draw]] = {
    "constant": _Constant,
    "uniform": _Uniform,
    "gaussian": _Gaussian,
    "multirangeuniform": _MultiRange,
}


class ValueSettings(Settings):
    sampler_type: Literal["constant", "uniform", "gaussian", "multirangeuniform"]
    sampler_parameters: Mapping[str, Any]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        draw = nested(_DRAWS[self.sampler_type], self.sampler_parameters, "sampler_parameters")
        self.__dict__["sampler_parameters"] = draw.model_dump(mode="json")
        numbers = self._numbers()
        if "uniform" in self.sampler_type and any(map(float.__gt__, numbers[::2], numbers[1::2])):
            raise SettingsError([(("sampler_parameters",), "a minimum is above its maximum.")])
        return self

    def _numbers(self) -> tuple[float, ...]:
        given = self.sampler_parameters
        if "intervals" in given:
            return tuple(end for interval in given["intervals"] for end in interval)
        return tuple(value for key, value in given.items() if key != "seed")

    def parameter(self, default_seed: int) -> Parameter:
        if self.sampler_type == "constant":
            return self._numbers()[0]
        seed = self.sampler_parameters["seed"]
        return Sampler(self.sampler_type, self._numbers(), default_seed if seed == -1 else seed)


class CompletionCriteria(Settings):
    behavior: str
    measure: Literal["reward", "progress", "elo"] = "reward"
    min_lesson_length: int = Field(default=0, ge=0, le=1_000_000)
    signal_smoothing: bool = True
    threshold: float = 0.0
    require_reset: bool = False

    @model_validator(mode="after")
    def _check_progress(self) -> Self:
        if self.measure == "progress" and not 0 <= self.threshold <= 1:
            raise SettingsError([(("threshold",), f"progress lies between 0 and 1, not {self.threshold}.")])
        return self


class Lesson(Settings):
    value: ValueSettings
    name: str
    completion_criteria: CompletionCriteria | None = None

    @classmethod
    def _tidy(cls, key: str, value: Any) -> Any:
        return _as_sampler(value, key) if key == "value" else super()._tidy(key, value)


class CurriculumSettings(Settings):
    curriculum: tuple[Lesson, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_chain(self) -> Self:
        for index, lesson in enumerate(self.curriculum[:-1]):
            if lesson.completion_criteria is None:
                place = "curriculum", str(index), "name"
                raise SettingsError([(place, "every lesson but the last needs completion_criteria.")])
        return self


def _as_sampler(value: Any, *path: str) -> Any:
    if isinstance(value, Mapping | ValueSettings):
        return value
    try:
        number = _Constant(value=value).value
    except SettingsError:
        raise SettingsError([(path, f"should be a number or a sampler, not {value!r:.60}.")]) from None
    return {"sampler_type": "constant", "sampler_parameters": {"value": number}}


def curricula(written: Mapping[str, Any]) -> dict[str, CurriculumSettings]:
    """Every parameter as a curriculum. A plain value is its only lesson."""
    found = {}
    for name, value in written.items():
        path = ("environment_parameters", name)
        if isinstance(value, Mapping) and "curriculum" in value:
            found[name] = nested(CurriculumSettings, value, *path)
        else:
            only = Lesson(name=name, value=nested(ValueSettings, _as_sampler(value, *path), *path))
            found[name] = CurriculumSettings(curriculum=(only,))
    return found


def parameters_at(
    found: Mapping[str, CurriculumSettings], lessons: Mapping[str, int], seed: int
) -> dict[str, Parameter]:
    """Each parameter's value in the lesson of this number."""
    return {
        name: each.curriculum[lessons[name]].value.parameter(derive_seed(seed, "parameter", name))
        for name, each in found.items()
    }


def completion_criteria(written: Mapping[str, object]) -> list[CompletionCriteria]:
    """Those of every lesson that has a next one."""
    lessons = [lesson for each in curricula(written).values() for lesson in each.curriculum[:-1]]
    return [each.completion_criteria for each in lessons if each.completion_criteria]
