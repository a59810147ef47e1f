"""`brainyard.keep_best`: the best checkpoint of a run of `mlagents-learn`, finished or not."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock
from pydantic import ConfigDict, TypeAdapter, ValidationError

from brainyard.core.errors import InputError, did_you_mean, too_new
from brainyard.core.system.files import FileInUseError, write_atomically
from brainyard.core.system.log import log
from brainyard.evaluation.from_summaries import AUTOMATIC, ELO, GROUP, REWARD, Rule
from brainyard.mlagents.keep_best.shortlist import Shortlist, start_anew
from brainyard.runs.discovery import find_runs
from brainyard.runs.folder import EVENT_FILES, RunFolder, similar_folder
from brainyard.runs.history.lineage import Lineage

STATE_FORMAT_VERSION = 1
_SHORT_TAGS = {"reward": REWARD, "elo": ELO, "group": GROUP, AUTOMATIC: AUTOMATIC}


@dataclass(frozen=True)
class KeptModel:
    """One behaviour's best checkpoint. `measure` says what `best_reward` is.

    The other three are None until a checkpoint has a score.
    """

    best_model: Path | None
    best_step: int | None
    best_reward: float | None
    measure: str


@dataclass
class _Version:
    format_version: int = STATE_FORMAT_VERSION


@dataclass
class _State(_Version):
    """The content of keep_best.json."""

    __pydantic_config__ = ConfigDict(ser_json_inf_nan="strings")

    rule: Rule | None = None
    behaviors: dict[str, Shortlist] = field(default_factory=dict)


class _Follower:
    """Brings one run's best models up to date, with its state in keep_best.json."""

    def __init__(self, folder: RunFolder, rule: Rule) -> None:
        self._folder, self._rule = folder, rule
        self._adapter = TypeAdapter(_State)
        self._state, self._stored = _State(), b""
        self.has_ended = False
        self.refusal: str | None = None  # why the last update was left unfinished

    @property
    def behaviors(self) -> list[str]:
        return sorted(path.name for path in self._folder.path.glob("*/") if any(path.glob(EVENT_FILES)))

    def update(self) -> dict[str, KeptModel]:
        folder = self._folder
        if folder.stored_behaviors():
            raise InputError(f"{folder.path} is a run of Brainyard, which keeps its own best model.")
        if not (names := self.behaviors):  # and write nothing: mlagents-learn refuses a folder that exists
            return {}
        folder.logs.mkdir(exist_ok=True)
        with FileLock(folder.logs / ".keep_best.lock"):
            lists = self._load().behaviors
            for name in names:
                if name in lists and lists[name].curves.is_replaced(folder.behavior_dir(name)):
                    log.info("%s: the run was started anew.", name)
                    start_anew(folder, name)
                    del lists[name]
                lists.setdefault(name, Shortlist()).curves.read(folder.behavior_dir(name), self._rule.reads)
            lineage = Lineage(folder, {name: lists[name].curves for name in names})
            self.has_ended, kept = lineage.has_ended, {}
            for name in lists.keys() & lineage.behaviors:  # first, so that a file in use costs no candidate
                lists[name].take_copies(folder, name, lineage)
            for name, own in lists.items():
                if name in lineage.behaviors:
                    own.choose(folder, name, self._rule)
                    model = None if own.best is None else folder.best_model(name)
                    kept[name] = KeptModel(model, own.best, own.score, own.measure(self._rule))
                elif own.seen and name in names:
                    start_anew(folder, name)
                    lists[name] = Shortlist(own.curves)
            if (data := self._adapter.dump_json(self._state)) != self._stored:
                write_atomically(folder.kept, data)
                self._stored = data
        self.refusal = None
        return kept

    def update_if_free(self, earlier: dict[str, KeptModel]) -> dict[str, KeptModel]:
        """`update`, or `earlier` while another program holds one of the files open."""
        try:
            return self.update()
        except FileInUseError as error:
            if str(error) != self.refusal:
                log.warning(
                    "%s is open in another program. It will be written once that closes it.", *error.args
                )
            self.refusal = str(error)
            return earlier

    def explain_missing(self, behavior: str) -> str:
        points = self._state.behaviors[behavior].curves.points
        tag = self._rule.tags_in(points)[0]
        if tag in points:
            return f"{behavior} has no whole checkpoint with a score yet."
        return f"{behavior} has no '{tag}' event yet.{did_you_mean(tag, points)}"

    def _load(self) -> _State:
        """The state, read again if another process has changed it."""
        stored = self._folder.kept.read_bytes() if self._folder.kept.exists() else b""
        if stored != self._stored:
            self._state, self._stored = _State(), stored
            with suppress(ValidationError):  # a damaged state is rebuilt from the run
                version = TypeAdapter(_Version).validate_json(stored).format_version
                if version > STATE_FORMAT_VERSION:
                    raise too_new(self._folder.kept, version)
                self._state = self._adapter.validate_json(stored)
        if self._state.rule != self._rule:  # look at everything again
            self._state.rule = self._rule
            for own in self._state.behaviors.values():
                own.curves.points.clear()
                own.seen = dict.fromkeys(own.seen, (0, 0))
                own.best = own.score = own.checksum = None  # so the other rule's choice is set aside
                for file in own.curves.files.values():
                    file.offset = 0
        return self._state


def keep_best(
    run_dir: str | os.PathLike[str],
    *,
    watch: bool = False,
    until_end: bool = False,
    rule: str = "both",
    tag: str | None = None,
    smoothing: float = 0.0,
    lesson_first: bool = False,
    interval: float = 1.0,
) -> dict[str, KeptModel]:
    """Copy each behaviour's best checkpoint to `<Behavior>-best.onnx`.

    `watch` goes on until Ctrl-C, and `until_end` until the trainer has exited. Both look every `interval`
    seconds, and wait for a run that has not begun. The `rule` "both" weighs the summaries on both sides of a
    checkpoint, puts later lessons first, and goes by Elo in self-play. "nearest" takes the nearest reward.
    """
    if not 0 <= smoothing < 1 or not 0 < interval <= 3600:
        raise InputError("--smoothing must be at least 0 and below 1, and --interval from 0 to 3600 seconds.")
    if (rule := rule.strip().lower()) not in ("both", "nearest"):
        raise InputError(f"--rule must be 'both' or 'nearest', not {rule!r}.")
    is_plain = rule == "nearest"
    tag = tag or (REWARD if is_plain else AUTOMATIC)
    tag = _SHORT_TAGS.get(tag.strip().lower(), tag)
    path, ranking = Path(run_dir).expanduser(), Rule(tag, smoothing, lesson_first or not is_plain, is_plain)
    follower = _Follower(RunFolder(path, verbatim=True), ranking)
    is_watching = watch or until_end
    inside = [each for each in find_runs(path) if each != path and any(each.glob(f"*/{EVENT_FILES}"))]
    if inside:
        raise InputError(f"There is no run of mlagents-learn in {path}. Name one run, such as {inside[0]}.")
    if not follower.behaviors:
        if path.is_file() or not is_watching:
            hint = (not path.exists() and similar_folder(path)) or " Name results/<run-id>."
            raise InputError(f"There is no run of mlagents-learn in {path}.{hint}")
        log.info("Waiting for a run in %s.", path)
    kept = follower.update_if_free({}) if is_watching else follower.update()
    was_going = False  # a run that had ended already may be about to resume
    try:
        while is_watching and not (until_end and was_going and follower.has_ended):
            was_going |= not follower.has_ended
            time.sleep(interval)
            kept = follower.update_if_free(kept)
    except KeyboardInterrupt:
        kept = follower.update()
    if follower.refusal:
        kept = follower.update()
    for behavior, model in kept.items():
        if model.best_model is None:
            log.warning("%s", follower.explain_missing(behavior))
    return kept
