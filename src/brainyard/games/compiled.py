"""Rules whose loops over a batch run in machine code, with the game's own methods compiled in."""

import inspect
import linecache
import re
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import NamedTuple, TypeVar

import numpy as np
from numba import types
from numba.core.errors import NumbaError
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, register_jitable
from numpy import ndarray
from numpy.typing import NDArray

from brainyard.core.errors import EnvError, InputError
from brainyard.core.system.kernels import kernel
from brainyard.games.chance import CHANCE, GOLDEN, MAX_BRANCHES
from brainyard.games.protocol import Game, State
from brainyard.games.rules import (
    MAX_MOVES,
    NO_OUTCOME,
    STUCK,
    Branches,
    Playouts,
    Rules,
    States,
    View,
    blaming_the_game,
)

_METHODS = ("to_play", "legal", "play", "outcome", "features")
_ADVICE = (
    "Compiled rules may use NumPy, numbers and arrays on self, functions in the same file, and constants "
    "that are numbers, tuples or arrays, but not other methods. Or remove `compiled = True`."
)

_registered: set[FunctionType] = set()
Result = TypeVar("Result")


class _Loops(NamedTuple):
    """Each takes the game's record first, and writes its results into the last arguments."""

    play: Callable[..., None]
    view: Callable[..., bool]
    features: Callable[..., None]
    play_out: Callable[..., None]
    draw: Callable[..., None]
    branches: Callable[..., None]
    points: Callable[..., None]


def _no_chance(game: object, state: ndarray) -> ndarray | None:
    return None if len(state) else np.ones(1)  # the second case only gives it a real one's type


def _no_points(game: object, state: ndarray) -> float:
    return 0.0


class CompiledRules(Rules):
    """The rules of a game that has `compiled = True`."""

    is_compiled = True

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self._self = _as_record(game)
        optional = {"chance_outcomes": _no_chance, "points_so_far": _no_points}
        self._loops = _loops_for(
            *(getattr(type(game), name) for name in _METHODS),
            *(getattr(type(game), name, usual) for name, usual in optional.items()),
        )
        self._state_type = game.start().dtype

    def batch(self, states: Sequence[State]) -> States:
        return np.array(states, self._state_type)

    @blaming_the_game()
    def _call(self, loop: Callable[..., Result], *arrays: ndarray | int) -> Result:
        try:
            return loop(self._self, *arrays)
        except NumbaError as error:
            raise InputError(f"numba cannot compile the game{_place_of(error)}\n  {_ADVICE}") from error
        except KeyError as error:  # how numba reports a missing field
            if not hasattr(self.game, name := str(error.args[0])):
                raise
            raise InputError(f"numba cannot compile the game: it uses self.{name}.\n  {_ADVICE}") from error

    def play(self, states: States, actions: NDArray[np.int64]) -> States:
        after = np.empty_like(states)
        self._call(self._loops.play, states, np.ascontiguousarray(actions, np.int64), after)
        return after

    def view(self, states: States) -> View:
        view = self._blank_view(len(states))
        if not self._call(self._loops.view, states, *view):
            raise EnvError(STUCK)
        return view

    def features(self, states: States, players: NDArray[np.int64]) -> NDArray[np.float32]:
        features = np.empty((len(states), self.n_features), np.float32)
        self._call(self._loops.features, states, players, features)
        return features

    def play_out(self, states: States, rng: np.random.Generator) -> Playouts:
        playouts = self._blank_playouts(len(states))
        self._call(self._loops.play_out, states, int(rng.integers(2**62)), *playouts)
        return playouts

    def draw(self, states: States, uniforms: NDArray[np.float64]) -> NDArray[np.int64]:
        numbers = np.full(len(states), NO_OUTCOME)
        self._call(self._loops.draw, states, uniforms, numbers)
        return numbers

    def branches(self, states: States, is_chance: NDArray[np.bool_]) -> Branches:
        branches = Branches.blank(len(states))
        self._call(self._loops.branches, states, is_chance, *branches)
        return branches

    def points(self, states: States) -> NDArray[np.float64]:
        points = np.empty(len(states))
        self._call(self._loops.points, states, points)
        return points


def _as_record(game: Game) -> NDArray[np.void]:
    """The game's numbers and arrays, in a form from which compiled code can read `self.name`."""
    values = {name: getattr(game, name, None) for name in dir(game) if not name.startswith("__")}
    kinds = int, float, np.generic, ndarray
    arrays = {name: np.asarray(value) for name, value in values.items() if isinstance(value, kinds)}
    arrays = {name: array for name, array in arrays.items() if array.dtype.kind in "biuf" and array.size}
    layout = np.dtype([(name, array.dtype, array.shape) for name, array in arrays.items()], align=True)
    return np.array([tuple(arrays.values())], layout)


def _place_of(error: NumbaError) -> str:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    places = re.findall(r'File "([^"]+)", line (\d+):', text)
    file, line = next((each for each in places if Path(each[0]).name != Path(__file__).name), ("", "0"))
    code = linecache.getline(file, int(line)).strip()
    place = f" at {Path(file).name}, line {line}: {code}" if file else "."
    constant = re.search(r"(?:Untyped global name|assigned to variable) '(\w+)'", text)
    return place + (f"\n  It cannot use {constant[1]}." if constant else "")


@register_jitable(boundscheck=False)
def _copy(source: ndarray, target: ndarray) -> None:
    """`target[:] = source`, which itself takes numba seconds to compile."""
    if len(source) != len(target):
        raise ValueError("an array changed its size")
    for index in range(len(target)):
        target[index] = source[index]


@register_jitable(boundscheck=False)
def _pick(chances: ndarray, uniform: float) -> int:
    """As `Chances.pick`. Rounding never leads to an outcome that is impossible."""
    picked = 0
    for number in range(len(chances)):
        if chances[number] > 0 and uniform >= 0:
            picked, uniform = number, uniform - chances[number]
    return picked


@register_jitable(boundscheck=False)
def _list_branches(chances: ndarray, numbers: ndarray, probabilities: ndarray) -> None:
    """As `Chances.branches`."""
    count = 0
    for number in range(len(chances)):
        if chances[number] > 0:
            if count < MAX_BRANCHES:
                numbers[count], probabilities[count] = number, chances[number]
            count += 1
    for index in range(MAX_BRANCHES if count > MAX_BRANCHES else 0):
        numbers[index], probabilities[index] = _pick(chances, (index + 1) * GOLDEN % 1), 1 / MAX_BRANCHES


@cache
def _loops_for(*methods: FunctionType) -> _Loops:
    """The loops around one game's `_METHODS`, and its two optional ones."""
    to_play, legal, play, outcome, features, chance_outcomes, points_so_far = methods
    for method in methods:
        _register(method)

    def play_all(games: ndarray, states: ndarray, actions: ndarray, after: ndarray) -> None:
        for row in range(len(states)):
            _copy(play(games[0], states[row], actions[row]), after[row])

    def view_all(
        games: ndarray,
        states: ndarray,
        players: ndarray,
        masks: ndarray,
        seen: ndarray,
        is_over: ndarray,
        ends: ndarray,
    ) -> bool:
        for row in range(len(states)):
            result = outcome(games[0], states[row])
            if result is not None:
                is_over[row] = True
                _copy(_known(result), ends[row])
                continue
            if chance_outcomes(games[0], states[row]) is not None:
                players[row] = CHANCE
                continue
            players[row] = to_play(games[0], states[row])
            _copy(legal(games[0], states[row]), masks[row])
            if not (0 <= players[row] < ends.shape[1] and masks[row].any()):
                return False
            _copy(features(games[0], states[row], players[row]).ravel(), seen[row])
        return True

    def features_of_all(games: ndarray, states: ndarray, players: ndarray, seen: ndarray) -> None:
        for row in range(len(states)):
            _copy(features(games[0], states[row], players[row]).ravel(), seen[row])

    def play_all_out(games: ndarray, states: ndarray, seed: int, ends: ndarray, lengths: ndarray) -> None:
        bits = np.uint64(seed)
        for row in range(len(states)):
            state = states[row]
            while lengths[row] < MAX_MOVES:
                result = outcome(games[0], state)
                if result is not None:
                    _copy(_known(result), ends[row])
                    break
                # Knuth's 64-bit congruential generator, of which the high half is used.
                bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                chances = chance_outcomes(games[0], state)
                if chances is not None:
                    state = play(games[0], state, _pick(_known(chances), (bits >> np.uint64(32)) / 2**32))
                    continue
                mask, count = legal(games[0], state), 0
                for is_legal in mask:
                    count += is_legal
                skip, action = (np.int64(bits >> np.uint64(32)) * count) >> 32, 0
                while skip or not mask[action]:
                    skip, action = skip - mask[action], action + 1
                state = play(games[0], state, action)
                lengths[row] += 1

    def draw_all(games: ndarray, states: ndarray, uniforms: ndarray, numbers: ndarray) -> None:
        for row in range(len(states)):
            if outcome(games[0], states[row]) is None:
                chances = chance_outcomes(games[0], states[row])
                if chances is not None:
                    numbers[row] = _pick(_known(chances), uniforms[row])

    def branch_all(
        games: ndarray, states: ndarray, is_chance: ndarray, numbers: ndarray, probabilities: ndarray
    ) -> None:
        for row in range(len(states)):
            if is_chance[row]:
                chances = chance_outcomes(games[0], states[row])
                if chances is not None:
                    _list_branches(_known(chances), numbers[row], probabilities[row])

    def points_of_all(games: ndarray, states: ndarray, points: ndarray) -> None:
        for row in range(len(states)):
            points[row] = points_so_far(games[0], states[row])

    # numba's cache misses changes in the functions that a loop calls. Built-in games go by their source.
    is_built_in = all(method.__module__.startswith(f"{__package__}.") for method in methods)
    loops: tuple[Callable[..., object], ...] = (play_all, view_all, features_of_all, play_all_out)
    loops += (draw_all, branch_all, points_of_all)
    if is_built_in:
        files = sorted({inspect.getfile(method) for method in methods})
        checksum = zlib.crc32(b"".join(Path(file).read_bytes() for file in files))
        for loop in loops:
            loop.__qualname__ = f"{loop.__name__}_{checksum:x}"
    return _Loops._make(kernel(loop, cache=is_built_in, boundscheck=True) for loop in loops)


def _register(function: FunctionType) -> None:
    """Lets numba compile a function, and the plain functions of its own module that it calls."""
    if function in _registered:
        return
    _registered.add(function)
    register_jitable(boundscheck=True)(function)
    for helper in map(function.__globals__.get, function.__code__.co_names):
        if inspect.isfunction(helper) and helper.__module__ == function.__module__:
            _register(helper)


def _unwrap(_context: object, value: types.Type) -> tuple[object, Callable[..., object]]:
    """Tells numba that an optional value is not None."""
    inner = value.type if isinstance(value, types.Optional) else value
    return inner(inner), lambda context, builder, _, args: impl_ret_borrowed(context, builder, inner, args[0])


_known: Callable[..., ndarray] = intrinsic(_unwrap)
