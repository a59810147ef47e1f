"""Fitting trained weights to an agent that has gained inputs or actions, so that it acts as it did."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from brainyard.core.errors import refusal_listing
from brainyard.core.protocols import LearnerState
from brainyard.core.specs import BehaviorSpec, ObservationSpec, list_mismatches, require_fit
from brainyard.core.system.log import log
from brainyard.learners.settings import LOCKED, SAME_POLICY
from brainyard.nets.settings import NetworkSettings
from brainyard.training.warm_start.matching import Match, NoMatchError, Places, match

Arrays = dict[str, np.ndarray]
_STATISTIC = re.compile(r"(observed|inputs\.normalizers)\.(\d+)\.(\w+)")
_UNSEEN = {"mean": 0.0, "variance": 1.0, "std": 1.0}
# With a longer memory, a normaliser would take too long to learn the scale of its new inputs.
_MAX_COUNT = 10_000


def fitted_to(
    new: BehaviorSpec, fresh: LearnerState, old: BehaviorSpec, state: LearnerState, source: str
) -> LearnerState:
    """`state` for the `new` agent. `fresh` is that of its untrained learner, which has the shapes to fill."""
    if not (problems := list_mismatches(old, new)):
        return state
    if state.values.get("algo") not in (*SAME_POLICY, "sac", "dqn") or max(old.frames, new.frames) > 1:
        require_fit(old.unmeasured(), new, source)
        return state
    try:
        found = match(old, new)
        arrays = _Widening(old, new, found, state.arrays, fresh).widened()
    except NoMatchError as error:
        heading = f"{source} does not fit this environment, and its weights cannot be carried over ({error})"
        raise refusal_listing(heading, problems) from None
    inputs = sum(each.size for each in new.observations) - sum(map(len, found.inputs))
    actions = new.actions.continuous_size + new.actions.mask_size - len(found.continuous) - len(found.choices)
    moves = ", ".join(f"{index} is now {home}" for index, home in enumerate(found.homes) if index != home)
    log.warning(
        "%s had another agent: %s. The weights follow their sensors and actuators%s. %d inputs and %d "
        "actions are new, and have no effect until they are learned.",
        source, "; ".join(problems), f" (observation {moves})" if moves else "", inputs, actions,
    )  # fmt: skip
    return LearnerState(arrays, {**state.values, "step": min(state.values.get("step", 0), _MAX_COUNT)})


def _moved(array: np.ndarray, places: Places, size: int, axis: int = 0, rest: float = 0.0) -> np.ndarray:
    """`array` with its entries along `axis` at their new places, and `rest` between them."""
    grown = np.full((*array.shape[:axis], size, *array.shape[axis + 1 :]), rest, array.dtype)
    grown[(slice(None),) * axis + (places,)] = array
    return grown


def _joined(parts: Mapping[int, Places], widths: Mapping[int, int]) -> tuple[Places, int]:
    """Places within blocks of these widths, as places in all of them side by side; and the whole width."""
    starts = dict(zip(widths, accumulate(widths.values(), initial=0), strict=False))
    places = [starts[home] + own for home, own in parts.items()]
    return np.concatenate([np.empty(0, np.intp), *places]), sum(widths.values())


class _Widening:
    """Moves each stored array's rows and columns to their new places, working on a checkpoint's keys."""

    def __init__(
        self,
        old: BehaviorSpec,
        new: BehaviorSpec,
        found: Match,
        stored: Mapping[str, np.ndarray],
        fresh: LearnerState,
    ) -> None:
        self._old, self._new, self._found = old, new, found
        self._stored, self._fresh, self._algo = stored, fresh.arrays, fresh.values["algo"]
        self._settings = NetworkSettings(**fresh.values["network"])
        self._arrays: Arrays = dict(stored)

    def widened(self) -> Arrays:
        has_actor_head = any(name.startswith("actor.actor_head.") for name in self._fresh)
        self._statistics()
        self._body("actor.body.")
        self._actor_head()
        self._body("critic.body.")
        self._group_critic()
        for critic in ("critics.0.", "critics.1."):
            self._q_function(critic, reads_observations=not has_actor_head)
        for name, array in self._fresh.items():
            is_needed = name.startswith("actor.") and not name.startswith("actor.value.")
            if is_needed and (name not in self._arrays or self._arrays[name].shape != array.shape):
                raise NoMatchError("the new agent needs another kind of network")
        return self._arrays

    # Inputs.

    def _statistics(self) -> None:
        found = [each for each in map(_STATISTIC.fullmatch, self._stored) if each]
        for each in found:
            del self._arrays[each[0]]
        kinds = {(each[1], each[3]) for each in found} or {
            ("observed", key) for key in ("count", "mean", "variance")
        }
        for index, observation in enumerate(self._new.observations):
            for group, key in kinds if f"observed.{index}.mean" in self._fresh else ():
                unseen = np.array(1.0) if key == "count" else np.full(observation.size, _UNSEEN[key])
                self._arrays[f"{group}.{index}.{key}"] = unseen
        for each in found:
            index, stored = int(each[2]), self._stored[each[0]]
            if (name := f"{each[1]}.{self._found.homes[index]}.{each[3]}") not in self._arrays:
                continue
            if each[3] == "count":
                self._arrays[name] = np.asarray(np.minimum(stored, _MAX_COUNT))
            else:
                self._arrays[name][self._found.inputs[index]] = stored

    def _body(self, prefix: str, extra: Places | None = None) -> None:
        """Widens a body's inputs. `extra` has the places of what it reads after the observations."""
        first = next(
            (x for x in ("layers.0.weight", "hyper.choices.weight") if prefix + x in self._fresh), ""
        )
        if prefix + first not in self._stored:
            return
        observations, homes = self._new.observations, self._found.homes
        kinds = [self._settings.encoding_of(*each) for each in enumerate(observations)]
        for before, home in zip(self._old.observations, homes, strict=True):
            if self._settings.encoding_of(home, before) != kinds[home]:
                raise NoMatchError(f"{observations[home].name!r} now has another encoder. Name its old one")
        widths = {
            home: self._encode(prefix, home, kind) for home, kind in enumerate(kinds) if kind != "attention"
        }
        parts = {
            home: places if kinds[home] == "flatten" else np.arange(widths[home])
            for home, places in zip(homes, self._found.inputs, strict=True)
            if home in widths
        }
        flat, width = _joined(parts, widths)
        self._attention(prefix, [home for home, kind in enumerate(kinds) if kind == "attention"], flat, width)
        if prefix + "hyper.reader.weight" in self._stored:
            goals = {home: own for home, own in widths.items() if observations[home].is_goal}
            self._grow(
                prefix + "hyper.reader.weight", _joined({x: parts[x] for x in parts if x in goals}, goals)[0]
            )
        extra = np.empty(0, np.intp) if extra is None else extra
        pooled = len(self._stored[prefix + first]) - len(flat) - len(extra)
        start = len(self._fresh[prefix + first]) - (
            self._new.actions.continuous_size if "critics" in prefix else 0
        )
        self._grow(prefix + first, np.concatenate([flat, width + np.arange(pooled), start + extra]))

    def _encode(self, prefix: str, home: int, kind: str) -> int:
        """Moves an observation's encoder to its new number, and gives the width of its output."""
        observation = self._new.observations[home]
        if kind == "flatten":
            return observation.size
        target = f"{prefix}encoders.{home}."
        names = [name.removeprefix(target) for name in self._fresh if name.startswith(target)]
        index = self._found.homes.index(home) if home in self._found.homes else None
        for name in names:
            stored = self._stored.get(f"{prefix}encoders.{index}.{name}")
            self._arrays[target + name] = self._fresh[target + name] if stored is None else stored
        if index is not None and self._old.observations[index].shape != observation.shape:
            self._add_channels(
                target, self._old.observations[index], observation, self._found.inputs[index], kind
            )
        if ":" not in kind:
            return self._settings.encoder_size
        from brainyard.nets.encoders import create_encoder  # here, since it imports JAX

        return create_encoder(kind, observation, self._settings, np.random.default_rng(0)).size

    def _add_channels(
        self, encoder: str, old: ObservationSpec, new: ObservationSpec, places: Places, kind: str
    ) -> None:
        if ":" in kind or old.shape[1:] != new.shape[1:]:
            raise NoMatchError(f"the encoder of {new.name!r} was made for its old shape")
        pixels = new.size // new.shape[0]
        channels = places[::pixels] // pixels
        if kind == "fully_connected":
            self._grow(
                encoder + "dense.weight", (np.arange(pixels)[:, None] * new.shape[0] + channels).ravel()
            )
        else:
            self._grow(
                encoder + ("layers.0.entry.weight" if kind == "resnet" else "layers.0.weight"), channels, 1
            )

    def _attention(self, prefix: str, lists: Sequence[int], flat: Places, width: int) -> None:
        own, homes = prefix + "attention.", self._found.homes
        if not any(home in homes for home in lists):  # the first layer does not read it yet
            self._arrays |= {name: array for name, array in self._fresh.items() if name.startswith(own)}
            return
        if [home for home in homes if home in lists] != list(lists):
            raise NoMatchError("attention would mix a new entity list with the old ones")
        for number, home in enumerate(lists):
            self._grow(
                f"{own}embeddings.{number}.weight",
                np.arange(self._old.observations[homes.index(home)].shape[1]),
            )
        if len(flat):
            self._grow(own + "context.weight", flat)
        elif width:
            self._arrays |= {
                own + key: 0 * self._fresh[own + key] for key in ("context.weight", "context.bias")
            }

    def _grow(self, name: str, places: Places, axis: int = 0) -> None:
        if self._arrays[name].shape[axis] != len(places):
            raise NoMatchError("the new agent needs another kind of network")
        self._arrays[name] = _moved(self._arrays[name], places, self._fresh[name].shape[axis], axis)

    # Actions.

    def _actor_head(self) -> None:
        found, old, size = self._found, self._old.actions, self._new.actions.continuous_size
        head = np.vstack([self._stored["actor.head.weight"], self._stored["actor.head.bias"]])
        if self._algo == "dqn":
            columns = [
                self._by_choice(each, LOCKED) for each in np.hsplit(head, head.shape[1] // old.mask_size)
            ]
        else:
            means, logits, log_stds = np.hsplit(
                head, [old.continuous_size, old.continuous_size + old.mask_size]
            )
            columns = [_moved(means, found.continuous, size, 1), self._by_choice(logits, LOCKED)]
            columns += [_moved(log_stds, found.continuous, size, 1)] if self._algo == "sac" else []
        head = np.hstack(columns)
        self._arrays |= {"actor.head.weight": head[:-1], "actor.head.bias": head[-1]}
        if "actor.log_std" in self._fresh:
            stored = self._stored.get("actor.log_std", np.empty(0, np.float32))
            self._arrays["actor.log_std"] = _moved(stored, found.continuous, size)

    def _by_choice(self, layer: np.ndarray, penalty: float) -> np.ndarray:
        """`layer`, whose last row is its bias, with a column for each new choice.

        That is its branch's mean, plus `penalty`. A new branch rests at its first choice.
        """
        found, actions = self._found, self._new.actions
        grown = _moved(layer, found.choices, actions.mask_size, 1)
        for part in actions.branch_slices:
            columns = np.arange(actions.mask_size)[part]
            known = np.intersect1d(columns, found.choices)
            added = np.setdiff1d(columns, known if len(known) else columns[:1])
            grown[:, added] = grown[:, known].mean(axis=1, keepdims=True) if len(known) else 0
            grown[-1, added] += penalty
        return grown

    def _group_critic(self) -> None:
        if "critic.done.weight" in self._stored and "critic.done.weight" in self._fresh:
            found, actions = self._found, self._new.actions
            last = actions.continuous_size + actions.mask_size
            self._grow(
                "critic.done.weight", np.r_[found.continuous, actions.continuous_size + found.choices, last]
            )

    def _q_function(self, prefix: str, *, reads_observations: bool) -> None:
        """Widens one of SAC's critics. A new branch starts at the old ones' mean, which keeps the values."""
        if prefix + "head.weight" not in self._stored:
            return
        found, first = self._found, prefix + "body.layers.0.weight"
        if reads_observations:
            self._body(prefix + "body.", found.continuous)
        else:
            hidden = len(self._stored[first]) - len(found.continuous)
            self._grow(first, np.r_[np.arange(hidden), hidden + found.continuous])
        head = np.vstack([self._stored[prefix + "head.weight"], self._stored[prefix + "head.bias"]])
        columns = []
        for signal in np.hsplit(head, head.shape[1] // max(1, len(found.choices))):
            own = self._by_choice(signal[:, : len(found.choices)], 0.0)
            for branch, part in enumerate(self._new.actions.branch_slices):
                if branch not in found.branches:
                    own[:, part] = signal.mean(axis=1, keepdims=True)
            columns.append(own if own.size else signal)
        head = np.hstack(columns)
        self._arrays |= {prefix + "head.weight": head[:-1], prefix + "head.bias": head[-1]}
        places, usual = np.r_[0, 1 + found.branches], self._fresh["log_temperatures"]
        self._arrays["log_temperatures"] = _moved(
            self._stored["log_temperatures"], places, len(usual), 0, usual[0]
        )
