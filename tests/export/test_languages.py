"""Each language's real toolchain runs its export, beside onnxruntime."""

import gzip
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from browser import serving
from exported import Exported
from scipy import stats
from starlette.staticfiles import StaticFiles
from zoo import OURS, UNITYS, model_of, renamed, with_ladder

from brainyard import OnnxBrain, Steps
from brainyard.brains.levels import Handicap
from brainyard.brains.model import Model
from brainyard.export.api import source_of
from brainyard.export.network import Network
from brainyard.export.quantization import rounded_model
from brainyard.export.vectors import Reference
from brainyard.export.writer import LANGUAGES

pytestmark = pytest.mark.engine
KINDS = [*OURS, *UNITYS]
PASSED = "The brain decides as the model does."


def random_inputs(spec, count, seed=0):
    rng, actions = np.random.default_rng(seed), spec.actions
    observations = []
    for each in spec.with_frames(1).observations:
        values = (rng.random if each.is_image else rng.standard_normal)((count, *each.shape), np.float32)
        is_padding = len(each.shape) == 2 and rng.random((count, each.shape[0], 1)) < 0.4
        observations.append(np.where(is_padding, np.float32(0), values))
    return observations, actions.with_a_choice(rng.random((count, actions.mask_size)) < 0.6, True)


def repeated(spec, count):
    observations, masks = random_inputs(spec, 1, seed=4)
    return [np.repeat(each, count, 0) for each in observations], np.repeat(masks, count, 0)


def are_legal(choices, masks, actions):
    columns = choices.astype(int) - actions.starts + [part.start for part in actions.branch_slices]
    return np.take_along_axis(masks, columns.astype(int), 1).all()


def check_against_onnxruntime(model, brain, count):
    """In episodes of 50 decisions."""
    (observations, masks), resets = random_inputs(brain.spec, count), np.arange(count) % 50 == 0
    reference, rows = Reference(model, brain.spec, Network(model.data, "").logits()[0]), []
    loaded = model.has_deterministic_outputs and OnnxBrain(model.data, deterministic=True, simulations=0)
    for row in range(count):
        steps = Steps(
            [row // 50], [each[row : row + 1] for each in observations], action_masks=masks[row : row + 1]
        )
        if resets[row]:
            reference.reset()
        continuous, scores, choices = reference.decide(steps)
        if loaded:  # the graph's own outputs, with no part of the export in between
            continuous, choices = (actions := loaded.decide(steps)).continuous[0], actions.discrete[0]
        rows.append((continuous, scores, choices))
    continuous, scores, choices = map(np.array, zip(*rows, strict=True))
    found = brain.decide(observations, masks, resets, deterministic=True)
    np.testing.assert_allclose(found[0], continuous, 0, 1e-4)
    np.testing.assert_allclose(found[1][masks], scores[masks], 0, 1e-4)
    for branch, part in enumerate(brain.spec.actions.branch_slices):
        ranked = np.sort(scores[:, part])
        is_clear = np.diff(ranked, prepend=-np.inf)[:, -1] > 2e-4
        assert is_clear.mean() > 0.9
        assert (found[2][is_clear, branch] == choices[is_clear, branch]).all()
    assert are_legal(found[2], masks, brain.spec.actions)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_decides_as_in_onnxruntime(kind, language):
    # Under the sanitizers, a full-size camera takes minutes. Our small ones run the same code.
    is_large = sum(each.size for each in model_of(kind).info.spec.observations) > 5000
    brain = Exported(model_of(kind), language, "out", **({"c_flags": ["-O2"]} if is_large else {}))
    check_against_onnxruntime(model_of(kind), brain, 1000)
    assert PASSED in brain.run_own_programs()


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("kind", ["hybrid", "memory", "nature", "muzero"])
def test_int8_decides_as_the_rounded_model_that_was_scored(kind, language):
    rounded = Model(rounded_model(model_of(kind)), kind)
    check_against_onnxruntime(rounded, brain := Exported(rounded, language, "out"), 200)
    assert PASSED in brain.run_own_programs()


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_file_is_little_larger_than_its_weights(language):
    model = model_of("nature")
    weights = sum(4 * np.prod(each.dims) for each in Network(model.data, "").model.graph.initializer)
    full, small = (
        len(gzip.compress(next(iter(source_of(each, language).values())).encode()))
        for each in (model, Model(rounded_model(model), ""))
    )
    assert weights / 2 < full <= 1.5 * weights + 20_000
    assert small <= (1.5 * weights + 20_000) / 3


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    ("kind", "level"),
    [("hybrid", 1), ("sac", 1), ("dqn", 1), ("gumbel", 1), ("hybrid", 0.3), ("dqn", 0.3), ("gumbel", 0.3)],
)
def test_samples_have_the_distribution_that_load_gives(kind, level, language):
    model, count = with_ladder(model_of(kind), Handicap(0, 1.5, 0.4, 1)), 3000
    brain = Exported(model, language, "out")
    observations, masks = repeated(brain.spec, count)
    continuous, _, choices = brain.decide(observations, masks, 1, deterministic=False, level=level)
    loaded = OnnxBrain(model.data, deterministic=False, seed=1, simulations=0, level=level)
    expected = loaded.decide(Steps(range(count), observations, action_masks=masks))
    for ours, theirs in zip(continuous.T, expected.continuous.T, strict=True):
        assert ours.std() > 0.01 and stats.ks_2samp(ours, theirs).pvalue > 1e-3
    ours, theirs = (each @ 10 ** np.arange(each.shape[1]) for each in (choices, expected.discrete))
    table = [[(each == value).sum() for value in {*ours, *theirs}] for each in (ours, theirs)]
    assert (len(table[0]) > 1) == ((kind, level) != ("dqn", 1))
    assert stats.chi2_contingency(table).pvalue > 1e-3
    assert are_legal(choices, masks, brain.spec.actions)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_seed_gives_the_same_play_in_every_language_and_it_plays_as_it_was_scored(language):
    model = with_ladder(renamed(model_of("memory"), deterministic=False), Handicap(3, 1, 0.2))
    brain, python = Exported(model, language, "out"), Exported(model, "python", "python")
    inputs = random_inputs(brain.spec, 200)
    for level in (1, 0.5):
        ours, theirs = (
            brain.decide(*inputs, seed=7, level=level),
            python.decide(*inputs, seed=7, level=level, deterministic=False),
        )
        np.testing.assert_allclose(ours[0], theirs[0], atol=1e-3)
        assert (ours[2] == theirs[2]).all() and are_legal(ours[2], inputs[1], brain.spec.actions)
        assert not np.allclose(ours[0], brain.decide(*inputs, seed=8, level=level)[0])


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_slow_level_keeps_to_its_decision_as_load_does(language):
    model = with_ladder(model_of("memory"), Handicap(delay=3))
    brain, loaded = Exported(model, language, "out"), OnnxBrain(model.data, level=0.5)
    observations, masks = random_inputs(brain.spec, 100)
    continuous, _, choices = brain.decide(observations, masks, np.arange(100) % 13 == 0, level=0.5)
    for row in range(100):
        expected = loaded.decide(
            Steps([row // 13], [observations[0][row : row + 1]], action_masks=masks[row : row + 1])
        )
        np.testing.assert_allclose(continuous[row], expected.continuous[0], atol=1e-4)
        assert (choices[row] == expected.discrete[0]).all()
    # A delay of 1.5: it looks at decisions 0, 2, 5, 7, 10 and 12.
    assert np.flatnonzero(np.diff(continuous[:13, 1])).tolist() == [1, 4, 6, 9, 11]


@pytest.mark.parametrize("language", LANGUAGES)
def test_no_masked_action_is_chosen_whatever_it_sees(language):
    brain = Exported(with_ladder(model_of("dqn"), Handicap(2, 1e9)), language, "out")
    observations, masks = random_inputs(brain.spec, 300)
    observations[0][::3] *= np.array([1e30, np.nan, np.inf, 1, 1, 1], np.float32)
    for level in (0, 1):
        assert are_legal(brain.decide(observations, masks, level=level)[2], masks, brain.spec.actions)


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    "name", ["a b", "*/", "class", "敵キャラ", '3\n"""\\', "</script>\u2028x??/", "{{ 1 / 0 }}`${x}"]
)
def test_awkward_names_give_valid_code(name, language):
    model = model_of("dqn")
    seen = replace(model.info.spec.observations[0], name=name, geometry={name: 1})
    spec = replace(model.info.spec, observations=(seen,), actuators=(name,), actuator_sizes=((0, 1),))
    brain = Exported(renamed(model, behavior=name, spec=spec), language, "out")
    assert PASSED in brain.run_own_programs()
    assert all(
        path.name.isascii()
        and "</" not in path.read_text("utf-8").replace("</summary>", "").replace("</param>", "")
        for path in brain.paths
    )
    assert (f'of "{name}"' in brain.paths[0].read_text("utf-8")) == (
        name in ("a b", "class", "敵キャラ", "{{ 1 / 0 }}`${x}")
    )


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_self_test_fails_if_the_brain_is_changed(language, monkeypatch):
    ours, other = (
        source_of(each, language)
        for each in (model_of("hybrid"), Model(rounded_model(model_of("hybrid")), ""))
    )
    name = next(iter(ours))
    monkeypatch.setattr(
        "brainyard.export.api.source_of", lambda *_: {**other, name: ours[name].replace("5.0", "0.5")}
    )
    with pytest.raises(AssertionError, match=r"in place of|is off by"):
        Exported(model_of("hybrid"), language, "out").run_own_programs()


@pytest.mark.parametrize("kind", KINDS)
def test_chromium_decides_as_node_does(kind, browser):
    brain = Exported(model_of(kind), "js", "out")
    observations, masks = random_inputs(brain.spec, 1000)
    expected = np.hstack(brain.decide(observations, masks, deterministic=True))
    # Chromium reads the file that node has just read, through a driver whose files are fetched.
    driver = (brain.folder / "decide.mjs").read_text().replace("node:fs", "./files.mjs")
    files = """const given = await (await fetch("in.bin")).arrayBuffer();
        export const readFileSync = () => given;
        globalThis.process = {argv: [0, 0, "", "", 1, 0, 1]};
        export const writeFileSync = (_, values) => (globalThis.found = [...values]);"""
    (brain.folder / "files.mjs").write_text(files)
    (brain.folder / "decide.mjs").write_text(driver)
    (brain.folder / "index.html").write_text("")
    with closing(browser.new_page()) as page, serving(StaticFiles(directory=brain.folder, html=True)) as url:
        page.goto(url)
        found = page.evaluate("import('./decide.mjs').then(() => found)")
    np.testing.assert_allclose(np.reshape(found, expected.shape), expected, 1e-6, 1e-6)
