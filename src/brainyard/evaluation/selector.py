"""Every rule by which a model becomes a run's best.

The largest of many noisy scores is mostly luck. So the episodes that choose a model are kept apart from
those that give its score.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from brainyard.brains.teams import Teams
from brainyard.core.scores import NO_RETURNS, Returns, Score
from brainyard.core.seeds import derive_seed
from brainyard.core.system.log import notify
from brainyard.evaluation.arena import Arena, Asking, Panel
from brainyard.evaluation.baselines import opponent_name
from brainyard.evaluation.candidates import CLEAR, LIKELY, BestModel, Candidate, Estimate, Snapshot
from brainyard.evaluation.exploitability import Exploiter
from brainyard.evaluation.mixing import in_better_mode, sampling_if_better
from brainyard.evaluation.nomination import Nominator, Snapshots
from brainyard.evaluation.rating_tables import Ratings
from brainyard.play.players import Lineup

Figures = dict[str, dict[str, Any]]  # by behaviour

CONFIRMATION_EPISODES = 100
# A difference below this share of what the run has gained is not worth more episodes.
_NEGLIGIBLE = 0.02
_RUNNERS_UP, _EARLIER_INCUMBENTS = 3, 3
_EARLY_CHALLENGES = 4  # too soon to tell whether sampling earns more
_RACE_SHARE = 0.6  # of the final's budget; the rest gives the score
_LUCKY_SHARE = 0.1  # of that budget: even all of it could not tell close models apart
# The fewest independent games behind a score during the run and at its end, and the most episodes.
_SCORE_GAMES, _FINAL_GAMES, _FINAL_EPISODES = 3, 10, 400


@dataclass(frozen=True)
class SelectionRules:
    """The settings of the selector.

    `episodes` are played at a time against each opponent, and `confirming` at a time for a threshold. With
    `is_thrifty` they are taken from training, so a clear winner's first episodes are also its score.
    A game with secrets has an `exploiter`. With `is_lucky`, matches are too noisy to show small gains, so a
    later model is taken to be better unless they show that it is not.
    """

    episodes: int
    confirming: int
    seed: int = 0
    highest_mean: bool = False
    threshold: float | None = None
    confirms: bool = False
    is_thrifty: bool = False
    is_board_game: bool = False
    always_samples: bool = False
    tries_sampling: bool = False  # also without rivals
    is_lucky: bool = False
    has_points: bool = False  # so that a count of wins says little
    exploiter: Exploiter | None = None


class BestModelSelector:
    """Chooses a run's best model. It plays nothing itself: its methods yield requests for episodes.

    The `incumbent` is the best so far. `new_best` has the models to save, until someone takes them.

    Rivals meet a panel: the baselines, the incumbent and an earlier one. `passing` names the behaviours that
    last met the threshold. Where the game is not what it was before this start, `changes` has what that has
    done to the old best model's score.
    """

    def __init__(self, rules: SelectionRules) -> None:
        self.rules, self.arena = rules, Arena(rules.episodes)
        self.incumbent: Candidate | None = None
        self.new_best: dict[str, BestModel] = {}
        self.changes: dict[str, float] = {}
        self.passing: set[str] = set()
        self._ratings = Ratings(self.arena, is_zero_sum=rules.is_board_game)
        self._runners_up: list[Candidate] = []
        self._earlier: deque[Candidate] = deque(maxlen=_EARLIER_INCUMBENTS)
        self._inherited: dict[str, Snapshot] = {}  # incumbents from another start or game, until scored
        self._met: set[str] = set()  # the names of all challengers
        self._deterministic: dict[str, bool] = {}
        self._exploiters: dict[str, Lineup] = {}
        self._worst: dict[str, float] = {}  # each behaviour's lowest return
        self._challenges, self._is_score_fresh = 0, True

    def set_game(self, behaviors: tuple[str, ...], teams: Teams, baselines: Mapping[str, Lineup]) -> None:
        """Says who plays. Results from a game with other teams count no more."""
        arena = self.arena
        if (teams, baselines) != (arena.teams, arena.baselines):
            self._ratings.clear()
            for each in filter(None, (self.incumbent, *self._runners_up)):
                each.results.clear()
            self._inherited = self.incumbent.snapshots | self._inherited if self.incumbent else {}
        arena.behaviors, arena.teams, arena.baselines = behaviors, teams, baselines

    def defend(self, behavior: str, snapshot: Snapshot) -> None:
        """Makes a model from before this start the incumbent. What it did there is no evidence here."""
        others = self.incumbent.snapshots if self.incumbent else {}
        self.incumbent, self._inherited[behavior] = Candidate({**others, behavior: snapshot}), snapshot
        if "results" in snapshot.info.standing or self.rules.tries_sampling:  # its way of playing was chosen
            self._deterministic[behavior] = snapshot.info.deterministic

    def begin_lesson(self) -> None:
        """The next model to play becomes the best, since the incumbent was chosen on an easier task."""
        self.incumbent, self._runners_up = None, []
        for each in (self.passing, self._inherited, self._worst, self._met):
            each.clear()

    def is_deterministic(self, behavior: str) -> bool:
        """How a behaviour's models play. Rivals sample, until their likeliest actions prove better."""
        usually = self.rules.is_board_game or not self.arena.has_rivals
        return not self.rules.always_samples and self._deterministic.get(behavior, usually)

    def estimate_of_incumbent(self, behavior: str) -> Estimate | None:
        best, scoring = self.incumbent, self.arena.scoring
        return scoring.estimate(best, behavior) if best and scoring.has_met(best, behavior) else None

    def worth_evaluating(self, behavior: str, nominator: Nominator) -> Snapshots | None:
        """Weights that earned more in training than the incumbent does."""
        nominee, best = nominator.best, self.estimate_of_incumbent(behavior)
        if nominee and best and Candidate(dict(nominee.snapshots)).name not in self._met:
            return nominee.snapshots if nominee.estimate.beats(best, 1) else None
        return None

    def best_at_interrupt(
        self, behavior: str, nominator: Nominator, latest: Callable[[], Snapshot]
    ) -> Snapshot | None:
        """Who replaces the best when a run is cut short, so that nothing more can be played.

        Weights that clearly beat the incumbent even while they explored. If no model was evaluated in this
        lesson, the latest, unless training has gone downhill.
        """
        nominee, best = nominator.best, self.estimate_of_incumbent(behavior)
        if best:
            return (
                nominee.snapshots.get(behavior) if nominee and nominee.estimate.beats(best, CLEAR) else None
            )
        if nominee is None or ((old := self._inherited.get(behavior)) and old.info.score):
            return None
        return nominee.snapshots.get(behavior) if nominator.has_declined else latest()

    def challenge(
        self, snapshots: Snapshots, step: int, batches: int = 1, spare: float = 0.0, *, is_last: bool = False
    ) -> Asking[Figures]:
        """Lets these models play, and keeps those that beat the incumbent. Gives their figures.

        They meet each opponent for `batches`. `spare` decisions may go to finding how they play best.
        """
        arena, rules, former = self.arena, self.rules, self.incumbent
        arena.begin(derive_seed(rules.seed, "evaluation", step, self._challenges))
        arena.latest, self._challenges = {**arena.latest, **snapshots}, self._challenges + 1
        challenger = Candidate(dict(snapshots))
        challenger = former if former and former.name == challenger.name else challenger
        may_choose_mode = arena.has_rivals and not (rules.is_board_game or rules.always_samples)
        if may_choose_mode and challenger is not former and (is_last or self._challenges.bit_count() == 1):
            limit = arena.decisions + spare
            challenger, self._exploiters = yield from in_better_mode(
                arena, challenger, self._panel(), batches, limit
            )
            self._deterministic = challenger.modes
        is_due = self._challenges > _EARLY_CHALLENGES and self._challenges.bit_count() == 1
        if rules.tries_sampling and is_due and not (arena.has_rivals or challenger is former):
            challenger = yield from sampling_if_better(arena, challenger, self._panel(), batches)
            self._deterministic = challenger.modes
        panel = self._panel()
        yield from arena.screen([challenger, former], panel, batches)
        self._met.add(challenger.name)
        self._notice_changes()
        yield from self._ratings.anchor(batches)
        figures = self._figures(challenger, panel)
        threshold = math.inf if rules.threshold is None else rules.threshold
        self.passing = {name for name, own in figures.items() if own["mean_cum_eval_reward"] >= threshold}
        winners, is_clear = yield from self._compare(challenger, panel, batches)
        best = yield from self._combined(dict.fromkeys(winners, challenger), panel)
        self._remember(challenger, former, but=best)
        if best and (best is not former or self._inherited):
            yield from self._make_best(best, batches, is_clear=is_clear and best is challenger)
        if rules.confirms and self.passing and self.passing >= set(arena.behaviors):
            yield from self._confirm(challenger, threshold)
        return figures

    def conclude(self, saved: Iterable[Snapshots], budget: float) -> Asking[None]:
        """The final: the incumbent, the runners-up and the `saved` models race for about `budget` decisions.

        The winner is then scored on as many fresh episodes as the rest allows.
        """
        if self.incumbent is None or self.rules.highest_mean:
            return
        arena, exploiter = self.arena, self.rules.exploiter
        newcomers = [each for each in (Candidate(dict(x)) for x in saved) if each.name not in self._met]
        if self._exploitability(self.incumbent) is not None:
            hardest = min([self.incumbent, *newcomers], key=lambda each: self._exploitability(each) or 0.0)
            yield from arena.screen([hardest], self._panel())  # for its rating
            yield from self._make_best(hardest, 1, is_final=True)
            return
        if self.rules.is_lucky and not exploiter:  # among many, luck alone would make one look best
            self._runners_up, newcomers = [], []
        if exploiter:  # each finalist must meet a best response, and training one is costly
            self._runners_up, newcomers = self._runners_up[:1], []
            for each in (self.incumbent, *self._runners_up):
                reply = exploiter.best_response(each, budget / (1 + len(self._runners_up)))
                self._exploiters[f"best response to {each.name}"] = reply
        panel, budget = self._panel(), budget * (_LUCKY_SHARE if self.rules.is_lucky else 1)
        entrants = [self.incumbent, *self._runners_up, *newcomers]
        if self.rules.tries_sampling and not arena.has_rivals:
            latest = Candidate(dict(arena.latest))
            other = yield from sampling_if_better(arena, latest, panel, 1)
            entrants += [other] if other.modes != latest.modes else []
        yield from arena.screen(entrants, panel)
        limit = arena.decisions + budget
        leaders = yield from self._race(entrants, panel, limit - (1 - _RACE_SHARE) * budget)
        if self.rules.is_lucky:
            held = partial(panel.estimate, self.incumbent)
            leaders = {
                x: each for x, each in leaders.items() if panel.estimate(each, x).beats(held(x), LIKELY)
            }
        best = yield from self._combined(leaders, panel)
        assert best
        affordable = max(limit - arena.decisions, (1 - _RACE_SHARE) * budget) / arena.cost(arena.scoring)
        batches = int(min(affordable, _FINAL_EPISODES / arena.episodes))
        if best is not self.incumbent or batches > 1 or not self._is_score_fresh:
            yield from self._make_best(best, max(1, batches), is_final=True)

    def rescore(self) -> Asking[None]:
        """Scores the best afresh after a threshold, since the episodes that met it would flatter it."""
        if self.incumbent and not self._is_score_fresh:
            yield from self._make_best(self.incumbent, 1, is_final=True)

    # Choosing.

    def _panel(self) -> Panel:
        """The opponents. Where a fixed reply can profit, only the result against the best reply counts."""
        if not self.arena.has_rivals:
            return self.arena.scoring
        opponents = {**self.arena.baselines, **self._exploiters}
        for each in filter(None, (*list(self._earlier)[:1], self.incumbent)):
            # Two deterministic players may play one game over and over. Board games vary their openings.
            models = self.arena.latest | each.snapshots
            is_fixed = self.rules.is_board_game and not self.rules.always_samples
            opponents[each.name] = {
                name: x.playing(deterministic=is_fixed).model for name, x in models.items()
            }
        return Panel(opponents, by_worst=bool(self._exploiters))

    def _exploitability(self, candidate: Candidate) -> float | None:
        return self.rules.exploiter.exactly(candidate) if self.rules.exploiter else None

    def _compare(self, challenger: Candidate, panel: Panel, batches: int) -> Asking[tuple[list[str], bool]]:
        """The behaviours in which the challenger wins, and whether it needed no further episodes.

        A narrow lead must hold on the same fresh episodes, and over all that the two have played.
        In a game of luck it is the incumbent's lead that must show again.
        """
        arena, incumbent, is_plain = self.arena, self.incumbent, self.rules.highest_mean
        played = arena.comparable(panel, challenger)
        if incumbent is None or incumbent is challenger:
            return played, True
        if (gain := self._exploitability(challenger)) is not None and not is_plain:
            return played * (gain <= (self._exploitability(incumbent) or 0.0)), True
        contested, measure = (
            arena.comparable(panel, challenger, incumbent),
            arena.scoring if is_plain else panel,
        )
        winners, narrow, behind = [name for name in played if name not in contested], set(), set[str]()
        for name in contested:
            ours, theirs = measure.estimate(challenger, name), measure.estimate(incumbent, name)
            # Where nothing pays, as in pure imitation, the latest model is the best guess.
            if ours.beats(theirs, 0 if is_plain else CLEAR) or not any((*ours[:2], *theirs[:2])):
                winners.append(name)
            elif self.rules.is_lucky and not is_plain:
                (behind.add if theirs.beats(ours, LIKELY) else winners.append)(name)
            elif not is_plain and (
                ours.mean > theirs.mean or (arena.has_rivals and ours.mean == theirs.mean)
            ):
                narrow.add(name)
        if not (narrow or behind):
            return winners, True
        fresh = yield from arena.play([challenger, incumbent], panel, batches)
        for name in behind.intersection(arena.comparable(panel, *fresh)):
            ours, theirs = (panel.estimate(each, name) for each in fresh)
            winners += [] if theirs.beats(ours, 1) else [name]
        for name in narrow.intersection(arena.comparable(panel, *fresh)):
            pairs = (fresh, (challenger, incumbent))
            if all(
                panel.estimate(ours, name).mean >= panel.estimate(theirs, name).mean for ours, theirs in pairs
            ):
                winners.append(name)
        return winners, False

    def _race(self, entrants: list[Candidate], panel: Panel, limit: float) -> Asking[dict[str, Candidate]]:
        """Who leads the incumbent in each behaviour, by successive halving. Ties go to earlier entrants."""
        arena, batches = self.arena, 1
        while True:
            rankings = {name: self._contenders(name, entrants, panel) for name in arena.behaviors}
            leaders = {name: own[0] for name, own in rankings.items() if own and own[0] is not self.incumbent}
            entrants = [each for each in entrants if any(each in own for own in rankings.values())]
            cost = len(entrants) * arena.cost(panel)
            stages = max(1, math.ceil(math.log2(max(2, len(entrants)))))
            affordable = min(4 * batches, int((limit - arena.decisions) / stages // max(1.0, cost)))
            must_go_on = leaders and batches == 1  # a newcomer's one lucky batch is never enough
            if all(len(own) < 2 for own in rankings.values()) or not (affordable > 0 or must_go_on):
                return leaders
            yield from arena.play(entrants, panel, max(1, affordable))
            batches *= 2

    def _contenders(self, behavior: str, entrants: list[Candidate], panel: Panel) -> list[Candidate]:
        """The leader, and of the better half those that may yet be ahead by enough to matter."""
        estimate = partial(panel.estimate, behavior=behavior)
        ranked = sorted((x for x in entrants if panel.has_met(x, behavior)), key=lambda x: -estimate(x).mean)
        if not ranked:
            return []
        first, score = estimate(ranked[0]), self.arena.scoring.estimate(ranked[0], behavior).mean
        gain = max(0.0, score - self._worst.get(behavior, score))

        def hope(other: Estimate) -> float:
            """A rare failure, which would cost much of the gain, may not have shown yet."""
            return other.mean - first.mean + LIKELY * first.error_against(other, (gain / 2) ** 2)

        rivals = [each for each in ranked[1:] if hope(estimate(each)) > _NEGLIGIBLE * gain]
        return [ranked[0], *rivals[: max(1, (len(ranked) - 1) // 2)]]

    def _combined(self, winners: Mapping[str, Candidate], panel: Panel) -> Asking[Candidate | None]:
        """The winners' models with the incumbent's others, if they do as well together as they did apart."""
        arena, incumbent = self.arena, self.incumbent
        sources = {**(dict.fromkeys(incumbent.snapshots, incumbent) if incumbent else {}), **winners}
        lineups = list(dict.fromkeys(each for name, each in sources.items() if name in arena.behaviors))
        if not winners or len(lineups) == 1:
            return lineups[0] if winners else incumbent
        mixed = Candidate({name: each.snapshots[name] for name, each in sources.items()})
        yield from arena.screen([mixed], panel)
        names = arena.comparable(panel, mixed, *lineups)
        if any(
            panel.estimate(sources[name], name).beats(panel.estimate(mixed, name), LIKELY) for name in names
        ):
            return max(
                [mixed, *lineups], key=lambda each: sum(panel.estimate(each, name).mean for name in names)
            )
        return mixed

    def _remember(self, *candidates: Candidate | None, but: Candidate | None) -> None:
        """Keeps the few that the final will try again. Among equals, the later ones."""
        known = [each for each in dict.fromkeys([*candidates, *self._runners_up]) if each and each is not but]
        fixed = Panel(self._exploiters, by_worst=True) if self._exploiters else self.arena.scoring

        def estimate(each: Candidate) -> float:
            estimates = [fixed.estimate(each, name).mean for name in self.arena.comparable(fixed, each)]
            return sum(estimates) if estimates else -math.inf

        self._runners_up = sorted(known, key=estimate, reverse=True)[:_RUNNERS_UP]

    # Scoring.

    def _make_best(
        self, best: Candidate, batches: int, *, is_clear: bool = False, is_final: bool = False
    ) -> Asking[None]:
        rules, arena = self.rules, self.arena
        returns: Mapping[str, Returns] = best.results.get(arena.scoring_opponent, {})
        is_reused = rules.highest_mean or (rules.is_thrifty and is_clear)
        if not is_reused:
            games = _FINAL_GAMES if is_final else _SCORE_GAMES
            if rules.is_thrifty:  # there a game costs a whole batch, however few of its agents count
                games = batches = max(batches, _SCORE_GAMES) if is_final else batches
            returns = yield from arena.score(best, batches * arena.episodes, games)
        if self.incumbent and best is not self.incumbent:
            self._earlier.append(self.incumbent)
        self.incumbent, self._is_score_fresh = best, rules.highest_mean or not is_reused
        self._publish(best, returns)

    def _publish(self, best: Candidate, returns: Mapping[str, Returns]) -> None:
        arena = self.arena
        self._ratings.add(best)
        for name in returns.keys() & best.snapshots.keys():
            standing = self._ratings.standing(best, name) if arena.has_rivals else {}
            # Only where it plays every seat does more reward mean a win.
            if arena.has_rivals and arena.plays_every_seat(name) and not self.rules.has_points:
                standing["record"] = returns[name].record
            if (gain := self._exploitability(best)) is not None:
                standing["exploitability"] = gain
            score = Score.of(returns[name], self._opponent_of(name), self._worst.get(name, math.inf))
            self.new_best[name] = BestModel(best.snapshots[name], score, standing)
            self._inherited.pop(name, None)

    def _opponent_of(self, behavior: str) -> str | None:
        arena = self.arena
        return opponent_name(behavior, arena.baselines.get(arena.scoring_opponent), arena.teams)

    def _confirm(self, challenger: Candidate, threshold: float) -> Asking[None]:
        """Tests the threshold: fresh episodes must put all of Student's 95 % interval at or above it.

        Only failure can end the test early, so looking as it goes cannot make it pass more often.
        """
        # The plain rule keeps a lucky incumbent for ever, so there the present policy takes the test.
        tested, scoring = challenger if self.rules.highest_mean else self.incumbent, self.arena.scoring
        passing, self.passing = self.passing, set()
        assert tested
        if not all(
            scoring.has_met(tested, x) and scoring.estimate(tested, x).mean >= threshold for x in passing
        ):
            return
        returns = yield from self._play_on(tested, threshold)
        tested.add(self.arena.scoring_opponent, returns)
        if returns and all(each.mean - each.margin >= threshold for each in returns.values()):
            if not self.rules.highest_mean:
                self._publish(tested, (yield from self._play_on(tested, -math.inf)))
            self.passing, self._is_score_fresh = passing, True

    def _play_on(self, candidate: Candidate, lowest: float) -> Asking[dict[str, Returns]]:
        """A confirmation's episodes, or fewer if a mean falls below `lowest`."""
        totals: dict[str, Returns] = {}
        while True:
            returns = yield from self.arena.score(candidate, self.rules.confirming)
            totals = {name: totals.get(name, NO_RETURNS) + each for name, each in returns.items()}
            is_enough = all(
                len(x) >= CONFIRMATION_EPISODES and x.n_games >= _SCORE_GAMES for x in totals.values()
            )
            if is_enough or any(each.mean < lowest for each in totals.values()):
                return totals

    def _figures(self, challenger: Candidate, panel: Panel) -> Figures:
        figures: Figures = {}
        if self.incumbent:
            self._ratings.add(self.incumbent)
        for name in self.arena.comparable(panel, challenger):
            score = Score.of(challenger.results[self.arena.scoring_opponent][name])
            self._worst[name] = min(self._worst.get(name, math.inf), score.min)
            figures[name] = {
                "mean_cum_eval_reward": score.mean,
                "min_cum_eval_reward": score.min,
                "max_cum_eval_reward": score.max,
                "eval_ci95_low": score.ci95[0],
                "eval_ci95_high": score.ci95[1],
                "eval_step": challenger.snapshots[name].info.step,
                **({"elo": self._ratings.of(challenger, name)} if self.arena.has_rivals else {}),
            }
            if (gain := self._exploitability(challenger)) is not None:
                figures[name]["exploitability"] = gain
        return figures

    def _notice_changes(self) -> None:
        """Notes whether the game has changed, by an inherited incumbent's old score and its new one."""
        for name, snapshot in self._inherited.items():
            before, now = snapshot.info.own_score, self.estimate_of_incumbent(name)
            if before is None or now is None or before.opponent != self._opponent_of(name):
                continue
            luck = CLEAR * now.error_against(Estimate(before.mean, 0.0, before.episodes))
            margin = max(luck, before.ci95[1] - before.ci95[0], 1e-6 * abs(before.mean))
            if abs(now.mean - before.mean) > margin:
                self.changes[name] = now.mean - before.mean
                notice = "%s: the model to beat scored %.5g before, and scores %.5g in the game as it is now."
                notify(notice, name, before.mean, now.mean)
            elif self.arena.has_rivals:
                self._ratings.restore(name, snapshot.info.standing)
