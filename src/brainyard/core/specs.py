"""What a behaviour observes and what it can do."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brainyard.core.errors import InputError, JsonObject, refusal_listing
from brainyard.core.spaces import Space

MEASURES = ("length", "field_of_view", "cell_size")


@dataclass(frozen=True)
class ObservationSpec:
    """One observation: a vector `(n,)`, a table `(rows, n)` or an image `(channels, height, width)`.

    A goal says what the agent should do. In an entity list the order of rows means nothing, and rows
    of zeros are padding. `geometry` has a sensor's settings, which say what each number means.
    """

    shape: tuple[int, ...]
    name: str = ""
    is_goal: bool = False
    is_entity_list: bool = False
    geometry: Mapping[str, float] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(size) for size in self.shape))
        object.__setattr__(self, "geometry", {str(key): float(x) for key, x in self.geometry.items()})
        if not all(map(math.isfinite, self.geometry.values())):
            raise InputError(f"Sensor {self.name!r} needs finite settings, not {self.geometry}.")
        if not 1 <= len(self.shape) <= 3 or min(self.shape) < 1:
            raise InputError(f"An observation needs one to three positive dimensions, not {self.shape}.")

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @property
    def frame_axis(self) -> int:
        """Where stacked frames lie side by side: in an image's channels, or within a row."""
        return 0 if self.is_image else len(self.shape) - 1


@dataclass(frozen=True)
class ActionSpec:
    """Continuous actions and discrete branches, all chosen at once.

    Continuous actions lie between `low` and `high` (by default -1 and 1; either may be infinite).
    Branch `i` takes `discrete_branches[i]` values, counted from `starts[i]` (by default 0).
    """

    continuous_size: int = 0
    discrete_branches: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    starts: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        size, branches = int(self.continuous_size), tuple(map(int, self.discrete_branches))
        low = tuple(map(float, self.low)) or (-1.0,) * size
        high = tuple(map(float, self.high)) or (1.0,) * size
        starts = tuple(map(int, self.starts)) or (0,) * len(branches)
        if size < 0 or any(branch < 1 for branch in branches):
            raise InputError(f"Action sizes must be positive, not {size} continuous and branches {branches}.")
        if len(low) != size or len(high) != size or len(starts) != len(branches):
            raise InputError("Give one low and one high per continuous action, and one start per branch.")
        if not all(lower <= upper for lower, upper in zip(low, high, strict=True)):
            raise InputError(f"Each action's low must be at most its high, not {low} and {high}.")
        self.__dict__.update(
            continuous_size=size, discrete_branches=branches, low=low, high=high, starts=starts
        )

    @cached_property
    def mask_size(self) -> int:
        return sum(self.discrete_branches)

    @cached_property
    def unit_scale(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The centre and half-width that map -1 and 1 to each continuous action's bounds.

        Without both bounds there is no natural scale: it is 1, and starts inside the bound that exists.
        """
        low, high = np.array(self.low), np.array(self.high)
        has_both = np.isfinite(low) & np.isfinite(high)
        lower = np.where(has_both, low, np.maximum(low, np.minimum(high - 2, -1)))
        upper = np.where(has_both, high, lower + 2)
        return (upper + lower) / 2, (upper - lower) / 2

    def to_unit(self, continuous: np.ndarray) -> NDArray[np.float32]:
        """Continuous actions in the units of `unit_scale`."""
        centre, half = self.unit_scale
        return np.asarray((continuous - centre) / np.where(half > 0, half, 1), np.float32)

    @cached_property
    def branch_slices(self) -> list[slice]:
        """Where each branch lies in a row of masks or logits."""
        ends = accumulate(self.discrete_branches)
        return [slice(end - size, end) for end, size in zip(ends, self.discrete_branches, strict=True)]

    def with_a_choice(
        self, masks: NDArray[np.bool_], fallback: NDArray[np.bool_] | bool
    ) -> NDArray[np.bool_]:
        """`masks`, with `fallback` in each branch that has no legal action."""
        is_empty = np.empty_like(masks)
        for part in self.branch_slices:
            is_empty[..., part] = ~masks[..., part].any(axis=-1, keepdims=True)
        return np.where(is_empty, fallback, masks)


@dataclass(frozen=True)
class BehaviorSpec:
    """The observations and actions shared by all agents of one behaviour.

    The two spaces describe the environment's own nested values, where it has such a form. Each observation
    holds that of the last `frames` decisions, oldest first, along its `frame_axis`.
    """

    observations: tuple[ObservationSpec, ...]
    actions: ActionSpec
    observation_space: Space | None = None
    action_space: Space | None = None
    actuators: tuple[str, ...] = ()  # their names, in the order of their actions
    # For each actuator, how many continuous actions and branches it has. Empty where that is not known.
    actuator_sizes: tuple[tuple[int, int], ...] = field(default=(), compare=False, repr=False)
    frames: int = field(default=1, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "observations", tuple(self.observations))
        if not self.observations:
            raise InputError("A behaviour needs at least one observation.")
        if not self.actions.continuous_size and not self.actions.discrete_branches:
            raise InputError("A behaviour needs at least one action.")

    def with_frames(self, frames: int) -> "BehaviorSpec":
        """The same agent with this many frames stacked."""
        if frames == self.frames:
            return self

        def restacked(observation: ObservationSpec) -> ObservationSpec:
            shape = list(observation.shape)
            shape[observation.frame_axis] = shape[observation.frame_axis] // self.frames * frames
            return replace(observation, shape=tuple(shape))

        return replace(self, observations=tuple(map(restacked, self.observations)), frames=frames)

    def unnamed(self) -> "BehaviorSpec":
        observations = tuple(replace(each, name="", geometry={}) for each in self.observations)
        return replace(self, observations=observations)

    def unmeasured(self) -> "BehaviorSpec":
        """Without the sensors' lengths and angles, which change what is seen but not where it lies."""

        def counts(geometry: Mapping[str, float]) -> dict[str, float]:
            return {key: value for key, value in geometry.items() if key not in MEASURES}

        observations = tuple(replace(each, geometry=counts(each.geometry)) for each in self.observations)
        return replace(self, observations=observations)

    def to_dict(self) -> dict[str, Any]:
        data = asdict(self)
        for side in ("low", "high"):  # JSON has no infinity
            data["actions"][side] = [x if math.isfinite(x) else str(x) for x in data["actions"][side]]
        return data

    @classmethod
    def from_dict(cls, data: JsonObject) -> "BehaviorSpec":
        """Reads a stored spec. If its parts do not agree, it raises one of `WRONG_SHAPE`."""
        spaces = (data["observation_space"], data["action_space"])
        seen, done = (Space.from_dict(each) if each else None for each in spaces)
        observations = tuple(ObservationSpec(**observation) for observation in data["observations"])
        if len(data["actions"]["low"]) != data["actions"]["continuous_size"]:
            raise ValueError("its actions lack bounds")
        actions = ActionSpec(**data["actions"])
        frames = int(data.get("frames", 1))
        if frames < 1 or any(each.shape[each.frame_axis] % frames for each in observations):
            raise ValueError("its observations do not fit their number of frames")
        single = cls(observations, actions, frames=frames).with_frames(1).observations
        if seen and [leaf.encoded_shape for _, leaf in seen.leaves] != [each.shape for each in single]:
            raise ValueError("its observations do not fit their space")
        leaves = [leaf for _, leaf in done.leaves] if done else []
        reals = sum(math.prod(leaf.shape) for leaf in leaves if not leaf.sizes)
        branches = tuple(size for leaf in leaves for size in leaf.sizes)
        if done and (reals, branches) != (actions.continuous_size, actions.discrete_branches):
            raise ValueError("its actions do not fit their space")
        names = tuple(data["actuators"])
        sizes = tuple((int(reals), int(branches)) for reals, branches in data.get("actuator_sizes", ()))
        totals = [actions.continuous_size, len(actions.discrete_branches)]
        if sizes and (len(sizes) != len(names) or np.min(sizes) < 0 or np.sum(sizes, 0).tolist() != totals):
            raise ValueError("its actions do not fit their actuators")
        return cls(observations, actions, seen, done, names, sizes, frames)


def list_mismatches(
    model: BehaviorSpec, target: BehaviorSpec, sides: tuple[str, str] = ("the model", "the environment")
) -> list[str]:
    """Every way in which a model made for one spec does not fit another, in plain words."""
    pairs: list[tuple[str, object, object]] = [
        ("frame_stack", model.frames, target.frames),
        ("the number of observations", len(model.observations), len(target.observations)),
    ]
    for index, (ours, theirs) in enumerate(zip(model.observations, target.observations, strict=False)):
        pairs.append((f"the shape of observation {index}", ours.shape, theirs.shape))
        if ours.name and theirs.name:
            pairs.append((f"the name of observation {index}", ours.name, theirs.name))
        pairs += [
            (f"the {key} of sensor {theirs.name!r}", _rounded(value), _rounded(theirs.geometry[key]))
            for key, value in ours.geometry.items()
            if key in theirs.geometry and (key in MEASURES or ours.shape == theirs.shape)
        ]
    if model.actuators and target.actuators:
        pairs.append(("the list of actuators", [*model.actuators], [*target.actuators]))
    if model.actuator_sizes and target.actuator_sizes and model.actions == target.actions:
        pairs.append(("each actuator's share of the actions", model.actuator_sizes, target.actuator_sizes))
    made, wanted = model.actions, target.actions
    pairs.append(("the number of continuous actions", made.continuous_size, wanted.continuous_size))
    pairs.append(("the list of discrete branches", [*made.discrete_branches], [*wanted.discrete_branches]))
    if made.continuous_size == wanted.continuous_size:
        pairs.append(("the range of continuous actions", (made.low, made.high), (wanted.low, wanted.high)))
    if made.discrete_branches == wanted.discrete_branches:
        pairs.append(("the first value of each branch", made.starts, wanted.starts))
    return [f"{what} is {a!r} in {sides[0]} but {b!r} in {sides[1]}" for what, a, b in pairs if a != b]


def _rounded(value: float) -> float:
    return int(value) if value.is_integer() else float(f"{value:.6g}")


def require_fit(model: BehaviorSpec, target: BehaviorSpec, what: str) -> None:
    if problems := list_mismatches(model, target):
        raise refusal_listing(f"{what} does not fit this environment", problems)
