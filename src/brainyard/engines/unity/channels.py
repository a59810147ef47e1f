"""ML-Agents' own side channels. Each class is both halves of one."""

from collections.abc import Mapping

from brainyard.core.errors import InputError, did_you_mean
from brainyard.core.samplers import Parameter, Sampler, SamplerKind
from brainyard.engines.unity.side_channels import Reader, SideChannel, packed
from brainyard.engines.unity.wire import MalformedError

# A message's first number is its place here.
_ENGINE_MESSAGES = (
    ("width", "height"),
    ("quality_level",),
    ("time_scale",),
    ("target_frame_rate",),
    ("capture_frame_rate",),
)
_ENGINE_KEYS = [key for keys in _ENGINE_MESSAGES for key in keys]
_SAMPLER_KINDS: tuple[SamplerKind, ...] = ("uniform", "gaussian", "multirangeuniform")
_CONSTANT, _SAMPLER = 0, 1
_MEAN, _LATEST, _SUM = 0, 1, 2
_MAX_FLOAT32 = 3.4e38


class EngineChannel(SideChannel):
    def __init__(self, settings: Mapping[str, float] | None = None) -> None:
        super().__init__("e951342c-4f7e-11ea-b238-784f4387d1f7")
        self.settings: dict[str, float] = {}
        for key, value in (settings or {}).items():
            if key not in _ENGINE_KEYS or not isinstance(value, int | float) or not abs(value) < 2**31:
                raise InputError(f"{key}: {value!r} is no engine setting.{did_you_mean(key, _ENGINE_KEYS)}")
            self.settings[key] = float(value) if key == "time_scale" else int(value)

    def greeting(self) -> list[bytes]:
        return [
            packed(number, *(self.settings[key] for key in keys))
            for number, keys in enumerate(_ENGINE_MESSAGES)
            if keys[0] in self.settings
        ]

    def receive(self, message: bytes) -> None:
        reader = Reader(message)
        for key in dict(enumerate(_ENGINE_MESSAGES)).get(reader.int32(), ()):
            self.settings[key] = reader.float32() if key == "time_scale" else reader.int32()


class ParametersChannel(SideChannel):
    """Environment parameters. A sampler is sent whole, and draws in the player."""

    def __init__(self) -> None:
        super().__init__("534c891e-810f-11ea-a9d0-822485860400")
        self.values: dict[str, Parameter] = {}

    def set(self, values: Mapping[str, Parameter]) -> None:
        for name, value in values.items():
            if self.values.get(name) != value:
                self.send(_parameter_message(name, value))
                self.values[name] = value

    def greeting(self) -> list[bytes]:
        return [_parameter_message(name, value) for name, value in self.values.items()]

    def receive(self, message: bytes) -> None:
        reader = Reader(message)
        name = reader.text()
        if reader.int32() == _CONSTANT:
            self.values[name] = reader.float32()
            return
        seed, kind = reader.int32(), dict(enumerate(_SAMPLER_KINDS)).get(reader.int32())
        count = reader.int32() if kind == "multirangeuniform" else 2
        if kind is None or count < 2 or count % 2:
            raise MalformedError(f"the sampler of {name!r:.80} is of no known kind")
        self.values[name] = Sampler(kind, tuple(reader.float32() for _ in range(count)), seed)


def _parameter_message(name: str, value: Parameter) -> bytes:
    numbers = [float(number) for number in (value.values if isinstance(value, Sampler) else [value])]
    if not name.isascii() or not all(abs(number) < _MAX_FLOAT32 for number in numbers):
        raise InputError(f"Environment parameter {name!r}: Unity takes only ASCII names and 32-bit floats.")
    if not isinstance(value, Sampler):
        return packed(name, _CONSTANT, *numbers)
    count = [len(numbers)] if value.kind == "multirangeuniform" else []
    return packed(name, _SAMPLER, value.seed % 2**31, _SAMPLER_KINDS.index(value.kind), *count, *numbers)


class StatisticsChannel(SideChannel):
    """What a C# `StatsRecorder` records. Each reader gets all that came since it last asked."""

    def __init__(self) -> None:
        super().__init__("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
        self._unread: dict[str, dict[str, tuple[float, int]]] = {}

    def record(self, means: Mapping[str, float]) -> None:
        for name, value in means.items():
            # ML-Agents takes only ASCII names, and reads no further than the method.
            escaped = name.encode("ascii", "backslashreplace").decode()
            self.send(packed(escaped, float(value), _MEAN, *([name] if escaped != name else [])))

    def receive(self, message: bytes) -> None:
        reader = Reader(message)
        name, value, method = reader.text(), reader.float32(), reader.int32()
        name = name if reader.is_empty else reader.text()
        for unread in self._unread.values():
            total, count = (0.0, 0) if method == _LATEST else unread.get(name, (0.0, 0))
            unread[name] = total + value, 1 if method == _SUM else count + 1

    def subscribe(self, reader: str) -> None:
        self._unread.setdefault(reader, {})

    def take(self, reader: str) -> dict[str, float]:
        unread, self._unread[reader] = self._unread.get(reader, {}), {}
        return {name: total / count for name, (total, count) in unread.items()}
