import json
import math
import os

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from brainyard import Actions, ActionSpec, BehaviorSpec, InputError, ObservationSpec, Score, Steps
from brainyard.core.episodes import EpisodeTracker
from brainyard.core.specs import list_mismatches
from brainyard.core.system.files import safe_name, write_atomically
from brainyard.core.table import NO_ROW, link_rows
from brainyard.learners.ppo.advantages import generalized_advantages
from brainyard.nets.normalizer import Moments

ROWS = st.lists(
    st.tuples(st.integers(-2, 2), st.integers(-9, 9), st.sampled_from([0, 0, 0, 1, 2])), min_size=1
)


def next_row(rows, index):
    later = [i for i in range(index + 1, len(rows)) if rows[i][0] == rows[index][0]]
    return later[0] if later and not rows[index][2] else NO_ROW


@given(ROWS)
def test_each_row_links_to_its_agents_next_row_in_the_episode(rows):
    ids, _, endings = np.array(rows).T
    assert link_rows(ids, endings > 0).tolist() == [next_row(rows, i) for i in range(len(rows))]


@given(ROWS, st.floats(0, 1), st.floats(0, 1), st.none() | st.integers(1, 4))
def test_advantages_equal_the_recursive_definition(rows, gamma, lambd, horizon):
    ids, rewards, endings = np.array(rows).T
    rewards, values = rewards.astype(float), np.random.default_rng(0).normal(size=len(rows))

    def position(index):
        return next((position(i) + 1 for i in range(index) if next_row(rows, i) == index), 0)

    def advantage(index):
        if (after := next_row(rows, index)) == NO_ROW:
            return 0.0
        error = rewards[after] + gamma * values[after] * (endings[after] != 1) - values[index]
        return error + (0 if horizon and position(after) % horizon == 0 else gamma * lambd * advantage(after))

    links = link_rows(ids, endings > 0)
    found = generalized_advantages(
        rewards[links], values, endings[links] == 1, links, gamma=gamma, lambd=lambd, horizon=horizon
    )
    np.testing.assert_allclose(found, [advantage(i) for i in range(len(rows))], atol=1e-9)


@given(ROWS, st.integers(1, 6))
def test_episodes_are_summed_per_agent_however_the_rows_are_batched(rows, batch_size):
    expected, running = [], {}
    for agent, reward, ending in rows:
        total, length = running.pop(agent, (0, 0))
        if ending:
            expected.append((agent, total + reward, length, (total + reward) / 2))
        else:
            running[agent] = (total + reward, length + 1)
    tracker, found = EpisodeTracker(), []
    for start in range(0, len(rows), batch_size):
        ids, rewards, endings = np.array(rows[start : start + batch_size]).T
        tracker.add(Steps(ids, [], rewards / 2, endings == 1, endings == 2, group_rewards=rewards / 2))
        if start % 2:
            found += zip(*tracker.take_finished()[:4], strict=True)
    assert [*found, *zip(*tracker.take_finished()[:4], strict=True)] == expected


@given(st.lists(st.lists(st.floats(-1e6, 1e6), min_size=1), min_size=1))
def test_running_moments_equal_those_of_all_the_data(batches):
    moments = Moments.unit(())
    for batch in batches:
        moments = moments.updated(np.array(batch))
    everything = np.concatenate(batches)
    assert moments.mean == pytest.approx(everything.mean(), abs=1e-6)
    assert moments.variance == pytest.approx(everything.var(), rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("count", [2, 3, 4, 5, 6, 10, 100])
def test_the_interval_is_students(count):
    returns = np.random.default_rng(count).normal(size=count)
    expected = stats.t.interval(0.95, count - 1, returns.mean(), stats.sem(returns))
    np.testing.assert_allclose(Score.of(returns).ci95, expected, atol=1e-3)


def test_a_spec_with_infinite_bounds_survives_strict_json():
    actions = ActionSpec(2, (3,), low=(-math.inf, 0), high=(1, math.inf), starts=(-1,))
    spec = BehaviorSpec((ObservationSpec((3, 4, 5), "eye"),), actions)
    assert BehaviorSpec.from_dict(json.loads(json.dumps(spec.to_dict(), allow_nan=False))) == spec


@pytest.mark.parametrize(
    "build",
    [
        lambda: ActionSpec(-1),
        lambda: ActionSpec(discrete_branches=(0,)),
        lambda: ActionSpec(2, low=(0,)),
        lambda: ActionSpec(1, low=(2,), high=(1,)),
        lambda: ObservationSpec((0,)),
        lambda: BehaviorSpec((), ActionSpec(1)),
        lambda: BehaviorSpec((ObservationSpec((1,)),), ActionSpec()),
    ],
)
def test_impossible_specs_are_refused(build):
    with pytest.raises(InputError):
        build()


def test_every_mismatch_is_listed():
    model = BehaviorSpec((ObservationSpec((4,)),), ActionSpec(1, (2,)))
    target = BehaviorSpec((ObservationSpec((5,)), ObservationSpec((1,))), ActionSpec(2, (3,)))
    assert len(list_mismatches(model, target)) == 4
    assert list_mismatches(model, model) == []


def test_actions_of_one_kind_have_an_empty_other_kind():
    assert Actions(discrete=[[1], [0]]).continuous.shape == (2, 0)
    assert Actions([[0.5]]).discrete.shape == (1, 0)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    write_atomically(tmp_path / "model", b"old")

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_atomically(tmp_path / "model", b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("model", b"old")]


@given(st.text())
def test_a_safe_name_is_one_stable_path_component(text):
    name = safe_name(text)
    assert name not in ("", ".", "..") and not set(name) & set("/\\:\0")
    assert safe_name(name) == name


def test_a_tracker_forgets_only_the_agents_that_have_been_silent_for_longest(monkeypatch):
    monkeypatch.setattr("brainyard.core.episodes.MAX_SILENT_AGENTS", 3)
    tracker, steady = EpisodeTracker(), [100, 101, 102, 103, 104]
    for passer in range(20):
        tracker.add(Steps([passer, *steady], [], np.ones(6)))
        tracker.take_finished()
    left = tracker.unfinished()
    assert dict(zip(left.agent_ids, left.returns, strict=True)) == (
        dict.fromkeys([16, 17, 18, 19], 1) | dict.fromkeys(steady, 20)
    )
