import numpy as np
import pytest
from hypothesis import given, strategies as st

from brainyard import ActionBuffers, ActionSpec, Actuator, ActuatorManager, InputError, Keys


class Probe(Actuator):
    """Notes every call in `calls`, and forbids the (branch, action) pairs in `forbidden`."""

    def __init__(self, name, continuous=0, branches=(), calls=None):
        super().__init__(name, ActionSpec(continuous, branches))
        self.calls = [] if calls is None else calls
        self.forbidden = []

    def act(self, actions):
        self.calls.append(("act", self.name))
        self.received = actions

    def write_mask(self, mask):
        for branch, action in self.forbidden:
            mask.forbid(branch, action)

    def heuristic(self, actions):
        self.calls.append(("heuristic", self.name))
        actions.continuous[...] = actions.discrete[...] = ord(self.name[0])

    def reset(self, rows):
        self.calls.append(("reset", self.name))


def totals(manager):
    return manager.n_continuous, manager.n_branches, manager.branch_size_sum, manager.n_actions


def test_totals_follow_every_change():
    manager, a, b, c = ActuatorManager(), Probe("a", 2), Probe("b", 0, (3, 4)), Probe("c", 1, (5,))
    assert totals(manager) == (0, 0, 0, 0)
    manager.append(a)
    assert totals(manager) == (2, 0, 0, 2)
    manager.extend([b, c])
    assert totals(manager) == (3, 3, 12, 6)
    manager.insert(0, Probe("d", 10))
    assert totals(manager) == (13, 3, 12, 16)
    manager[0] = Probe("e", 0, (2,))
    assert totals(manager) == (3, 4, 14, 7)
    manager.remove(b)
    del manager[0]
    assert (list(manager), totals(manager)) == ([a, c], (3, 1, 5, 4))
    manager.clear()
    assert (len(manager), totals(manager)) == (0, (0, 0, 0, 0))


def test_first_use_sorts_by_code_point_and_combines_the_specs():
    manager = ActuatorManager(
        [Probe("é", 1, (5,)), Probe("a", 2, (4,)), Probe("Z", 0, (2, 3)), Probe("f", 3)]
    )
    assert manager[0].name == "é"
    assert manager.spec == ActionSpec(6, (2, 3, 4, 5))
    assert [actuator.name for actuator in manager] == ["Z", "a", "f", "é"]


FIRST_USES = [
    lambda m: m.spec,
    lambda m: m.store(),
    lambda m: m.execute(),
    lambda m: m.collect_masks(),
    lambda m: m.apply_heuristic(ActionBuffers.zeros(ActionSpec(2))),
]
CHANGES = [
    lambda m: m.append(Probe("z")),
    lambda m: m.extend([Probe("z")]),
    lambda m: m.insert(0, Probe("z")),
    lambda m: m.__setitem__(0, Probe("z")),
    lambda m: m.remove(m[0]),
    lambda m: m.pop(),
    lambda m: m.clear(),
    lambda m: m.reverse(),
]


@pytest.mark.parametrize("use", FIRST_USES)
def test_any_use_refuses_duplicates_and_then_changes(use):
    with pytest.raises(InputError, match="2 actuators are named 'a'"):
        use(ActuatorManager([Probe("a", 1), Probe("a", 1)]))
    manager = ActuatorManager([Probe("a", 1), Probe("b", 1)])
    use(manager)
    for change in CHANGES:
        with pytest.raises(InputError, match="cannot change after their first use"):
            change(manager)
    assert [actuator.name for actuator in manager] == ["a", "b"]


def test_storing_checks_sizes_and_an_empty_part_clears_only_its_buffer():
    manager = ActuatorManager([Probe("a", 2, (3,))])

    def stored():
        return manager.stored.continuous.tolist(), manager.stored.discrete.tolist()

    manager.store([0.5, 1], [2])
    for wrong in (([1], [1]), ([1, 1], [1, 1])):
        with pytest.raises(InputError, match="actions of shape"):
            manager.store(*wrong)
    assert stored() == ([0.5, 1], [2])
    manager.store([], [1])
    assert stored() == ([0, 0], [1])
    manager.store([1, -1], [])
    assert stored() == ([1, -1], [0])


def test_masks_are_collected_afresh():
    probe = Probe("b", 0, (3,))
    manager = ActuatorManager([probe, Probe("a", 0, (2,))])
    probe.forbidden = [(0, [0, 2])]
    assert manager.collect_masks().tolist() == [1, 1, 0, 1, 0]
    probe.forbidden = [(0, 1)]
    assert manager.collect_masks().tolist() == [1, 1, 1, 0, 1]


@pytest.mark.parametrize(
    ("forbidden", "message"),
    [
        ([(1, 0), (1, 1)], "every action of branch 1"),
        ([(2, 0)], "branch 2, but has 2"),
        ([(-1, 0)], "branch -1"),
        ([(0, 3)], "action 3 of branch 0"),
        ([(0, -1)], "action -1"),
    ],
)
def test_a_bad_mask_names_the_actuator(forbidden, message):
    probe = Probe("legs", 0, (3, 2))
    probe.forbidden = forbidden
    with pytest.raises(InputError, match=f"'legs' masks {message}"):
        ActuatorManager([Probe("arms", 0, (9,)), probe, Probe("tail", 0, (9,))]).collect_masks()


def test_in_a_batch_masks_are_per_agent_and_only_deciding_agents_need_a_choice():
    def mask(mask):
        mask.forbid(0, 0, where=[True, False, True])
        mask.forbid(0, 1, where=[False, False, True])

    manager = ActuatorManager([Actuator("a", ActionSpec(0, (2,)), print, mask=mask)], agents=3)
    assert manager.collect_masks([True, True, False]).tolist() == [[0, 1], [1, 1], [0, 0]]
    with pytest.raises(InputError, match="every action"):
        manager.collect_masks()


def test_heuristics_and_execution_go_in_order_and_skip_an_actuator_without_actions():
    calls = []
    manager = ActuatorManager([Probe("c", 1, (2,), calls), Probe("b", calls=calls), Probe("a", 2, (), calls)])
    own = ActionBuffers.zeros(manager.spec)
    manager.apply_heuristic(own)
    manager.execute()
    assert calls == [("heuristic", "a"), ("heuristic", "c"), ("act", "a"), ("act", "c")]
    assert (own.continuous.tolist(), own.discrete.tolist()) == ([97, 97, 99], [99])
    assert not manager.stored.continuous.any()
    with pytest.raises(InputError, match="heuristic's buffers"):
        manager.apply_heuristic(ActionBuffers.zeros(ActionSpec(4, (2,))))


def test_reset_clears_everything_but_does_nothing_before_first_use():
    calls = []
    manager = ActuatorManager([Probe("a", 1, (2,), calls)])
    manager.reset()
    manager.append(Probe("b", calls=calls))
    assert calls == []
    manager[0].forbidden = [(0, 0)]
    manager.store([1], [1])
    manager.collect_masks()
    manager.reset()
    assert calls == [("reset", "a"), ("reset", "b")]
    assert not manager.stored.continuous.any() and not manager.stored.discrete.any() and manager.legal.all()


def test_a_batch_stores_and_resets_chosen_rows():
    manager = ActuatorManager([Probe("a", 1)], agents=3)
    manager.store([[1], [2], [3]])
    manager.store([[9]], rows=np.array([2]))
    manager.reset(np.array([0]))
    assert manager.stored.continuous.tolist() == [[0], [2], [9]]


SHAPES = st.tuples(st.integers(0, 3), st.lists(st.integers(2, 4), max_size=3))


@given(
    st.dictionaries(st.text(min_size=1, max_size=3), SHAPES, max_size=5),
    st.sampled_from([None, 3]),
    st.data(),
)
def test_segments_tile_the_buffers_and_masks_land_in_their_branch(shapes, agents, data):
    probes = {name: Probe(name, *shape) for name, shape in shapes.items()}
    manager = ActuatorManager(data.draw(st.permutations(list(probes.values()))), agents=agents)
    in_order = [probes[name] for name in sorted(shapes, key=lambda name: list(map(ord, name)))]
    expected = []
    for probe in in_order:
        for branch, size in enumerate(probe.spec.discrete_branches):
            action = data.draw(st.integers(0, size - 1))
            probe.forbidden.append((branch, action))
            expected += [choice != action for choice in range(size)]
    assert (manager.collect_masks() == expected).all()

    manager.execute()
    for kind in ("continuous", "discrete"):
        buffer = getattr(manager.stored, kind)
        buffer[...] = np.arange(buffer.size).reshape(buffer.shape)  # after the views were handed out
        views = []
        for probe in in_order:
            width = probe.spec.continuous_size if kind == "continuous" else len(probe.spec.discrete_branches)
            if hasattr(probe, "received"):
                views.append(getattr(probe.received, kind))
                assert views[-1].shape[-1] == width
        assert np.array_equal(np.concatenate([buffer[..., :0], *views], axis=-1), buffer)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Actuator("a", ActionSpec(1)), "does nothing"),
        (lambda: Actuator("a", ActionSpec(1, low=(0,)), print), "Scale them"),
        (lambda: Actuator("a", ActionSpec(0, (3,)), print, keys=Keys(discrete=[("x", "y")])), r"sizes \[3\]"),
        (lambda: ActuatorManager(["legs"]), "Expected actuators"),
    ],
)
def test_an_actuator_that_cannot_work_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()
