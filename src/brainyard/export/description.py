"""What an exported file says about its inputs and actions. Users' names stay text in any comment."""

import math
import re
import zlib
from collections.abc import Iterator

from brainyard.brains.model import Model
from brainyard.core.spaces import Space, name_of
from brainyard.core.specs import BehaviorSpec, ObservationSpec

_MAX_NAME = 40
_UNITS = {"field_of_view": " radians", "length": " world units", "cell_size": " world units"}


def words_of(name: str) -> list[str]:
    """The words of an identifier for this behaviour's brain. No language reserves what ends in "brain"."""
    words = re.findall(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*|[0-9]+", name[:_MAX_NAME])
    if not name.isascii() or not words:  # so that two such names stay apart
        words.append(f"{zlib.crc32(name.encode(errors='replace')) % 2**16:04x}")
    words = [each.lower() for each in words]
    return [*["agent"] * words[0][0].isdigit(), *words, *["brain"] * (words[-1] != "brain" or len(words) < 2)]


def quoted(name: str) -> str:
    """A name within quotes, with no character that could end a comment, a line or a page's script."""
    plain = (x if x.isprintable() and x not in '"\\<*?' else f"[U+{ord(x):04X}]" for x in name[:200])
    return f'"{"".join(plain)}"'


def describe(model: Model, spec: BehaviorSpec) -> Iterator[str]:
    info, single = model.info, spec.with_frames(1)
    steps = "" if info.step is None else f", after {info.step:,} steps of training"
    yield f"The brain of {quoted(info.behavior)}{steps}."
    yield ""
    yield "Observations, in this order. Give each as a flat array, in the same units as in training."
    leaves = spec.observation_space.leaves if spec.observation_space else ()
    for index, observation in enumerate(single.observations):
        name = f" {quoted(observation.name)}" if observation.name else ""
        yield f"  obs_{index}{name}: {observation.size} number{'s' * (observation.size > 1)}"
        yield from (f"      {line}" for line in _layout(observation, leaves[index][1] if leaves else None))
    if model.is_old:
        yield "  Images come first. All vectors are joined into the last observation."
    if spec.frames > 1:
        yield f"  Give single observations. The brain keeps the last {spec.frames} itself."
    yield "Actions"
    yield from (f"  {line}" for line in _actions(spec))
    if spec.actions.mask_size:
        yield f"The mask has {spec.actions.mask_size} flags, and true is legal. Without one, all are legal."
    if model.memory_size or spec.frames > 1:
        yield "It has memory: give each agent its own brain, and reset that when an episode begins."


def _layout(observation: ObservationSpec, leaf: Space | None) -> Iterator[str]:
    geometry = {key: value for key, value in observation.geometry.items() if (key, value) != ("depth", 1)}
    shape = observation.shape
    if observation.is_image:
        yield f"{shape[0]} channels, one after the other. Each has {shape[1]} rows of {shape[2]}."
        if "cell_size" in geometry:
            yield "A grid sensor: each channel is a tag, and 1 marks a cell that holds such a thing."
        elif leaf is None:
            yield "A board game gives its features here. A camera gives its bytes divided by 255."
        elif leaf.dtype == "uint8":
            yield "Pixels go from 0 to 1: divide bytes by 255."
    elif len(shape) == 2:
        padding = " Each is an entity, and unused rows are zeros." * observation.is_entity_list
        yield f"{shape[0]} rows of {shape[1]}, one after the other.{padding}"
    elif "rays" in geometry:
        yield "A ray sensor: at ray * tags + tag is 1 - distance / length for the ray's first hit, else 0."
        yield "A ray's angle from the heading is ((ray + 0.5) / rays - 0.5) * field_of_view."
    elif leaf and leaf.kind == "choice":
        yield f"One-hot blocks of the sizes {list(leaf.sizes)}: a 1 at each value's place, and else zeros."
    if geometry:
        keys = {key: key if key.isascii() and key.isidentifier() else quoted(key) for key in geometry}
        yield ", ".join(f"{keys[key]} {value:.9g}{_UNITS.get(key, '')}" for key, value in geometry.items())
    if "depth" in geometry:
        yield "Your game stacks the last `depth` readings: oldest first, and zeros before the episode began."
    if observation.is_goal:
        yield "A goal."


def _actions(spec: BehaviorSpec) -> Iterator[str]:
    actions = spec.actions
    owners = list(zip(spec.actuators, spec.actuator_sizes, strict=False))
    for path, leaf in spec.action_space.leaves if spec.action_space and not owners else ():
        owners.append((name_of(path), (0 if leaf.sizes else math.prod(leaf.shape), len(leaf.sizes))))

    def owner(kind: int, index: int) -> str:
        names = [name for name, sizes in owners for _ in range(sizes[kind])]
        return f" {quoted(names[index])}" if index < len(names) and names[index] else ""

    for index, (low, high) in enumerate(zip(actions.low, actions.high, strict=True)):
        yield f"continuous[{index}]{owner(0, index)}: from {low:.7g} to {high:.7g}"
    for index, (start, part) in enumerate(zip(actions.starts, actions.branch_slices, strict=True)):
        last, flags = start + part.stop - part.start - 1, f"{part.start} to {part.stop - 1}"
        yield f"discrete[{index}]{owner(1, index)}: {start} to {last}, with the mask's flags {flags}"
