import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from deadlines import DEADLINE
from outside_data import UNITY_DATA, needs_unity_data
from worlds import QUICK, Forbidden, Match, vector_spec

import brainyard
from brainyard import ActionSpec, BehaviorSpec, InputError, NetworkSettings, ObservationSpec, Steps
from brainyard.learners.common.policy_brain import PolicyBrain
from brainyard.nets.distributions import Noise
from brainyard.nets.normalizer import Inputs, initial_moments
from brainyard.nets.onnx.policy import export_policy
from brainyard.nets.policy import Actor, Policy

SEVERAL = tuple(ObservationSpec(shape) for shape in [(4,), (3, 5, 6), (2, 3), (1,)])
SPECS = {
    "continuous": vector_spec(continuous_size=2),
    "bounds": vector_spec(continuous_size=2, low=(0, -2), high=(0.5, 6)),
    "discrete": vector_spec(discrete_branches=(5,)),
    "branches with starts": vector_spec(discrete_branches=(3, 1, 4), starts=(-1, 0, 7)),
    "hybrid, several observations": BehaviorSpec(SEVERAL, ActionSpec(3, (2, 3))),
}
NETWORKS = {
    "standard": {},
    "ml-agents": {"style": "ml-agents"},
    "relu, raw inputs": {"activation": "relu", "normalize": False, "num_layers": 1},
    "uneven, normalised layers": {"hidden_units": [24, 8], "layer_norm": True},
}


def random_policy(spec, network=None):
    """No weight or statistic is left at its initial value, where a mistake could hide."""
    rng, settings = np.random.default_rng(0), NetworkSettings(**(network or {})).completed()
    moments = [
        m and m.updated(rng.normal(0.3, 0.2, (9, len(m.mean))))
        for m in initial_moments(spec.observations, settings)
    ]
    actor = jax.tree.map(
        lambda w: w + rng.normal(0, 0.1, w.shape).astype(np.float32), Actor.create(spec, settings, rng)
    )
    return Policy(Inputs.of(moments), actor)


def random_steps(spec, rows):
    rng = np.random.default_rng(1)
    masks = rng.random((rows, spec.actions.mask_size)) < 0.6
    for part in spec.actions.branch_slices:
        masks[np.arange(rows), rng.integers(part.start, part.stop, rows)] = True
    return Steps(
        range(rows), [rng.normal(size=(rows, *each.shape)) for each in spec.observations], action_masks=masks
    )


def run(model, steps):
    onnxruntime.set_seed(0)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feed = {f"obs_{index}": values for index, values in enumerate(steps.observations)}
    if steps.action_masks.size:
        feed["action_masks"] = steps.action_masks.astype(np.float32)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("kind", SPECS)
def test_onnx_matches_jax(kind, network):
    spec, actions = SPECS[kind], SPECS[kind].actions
    policy, steps = random_policy(spec, NETWORKS[network]), random_steps(spec, 64)
    model = export_policy(policy, spec)
    onnx.checker.check_model(model, full_check=True)
    outputs, expected = run(model, steps), policy(steps.observations, steps.action_masks)
    if actions.continuous_size:
        scale = 3 if network == "ml-agents" else 1
        share = (np.clip(expected.mean, -scale, scale) / scale + 1) / 2
        in_units = actions.low + share * np.subtract(actions.high, actions.low)
        np.testing.assert_allclose(outputs["deterministic_continuous_actions"], in_units, atol=1e-5, rtol=0)
        assert (actions.low <= outputs["continuous_actions"]).all()
        assert (outputs["continuous_actions"] <= actions.high).all()
    for branch, (part, logits) in enumerate(zip(actions.branch_slices, expected.branch_logits, strict=True)):
        start = actions.starts[branch]
        assert (
            outputs["deterministic_discrete_actions"][:, branch] == start + np.argmax(logits, axis=1)
        ).all()
        assert steps.action_masks[:, part][
            np.arange(64), outputs["discrete_actions"][:, branch] - start
        ].all()

    # The exploring brain shares that graph, and its log-probabilities expose the logits themselves.
    extras = PolicyBrain(policy, spec, np.random.default_rng(0)).decide(steps).extras
    taken = [extras.get("continuous", np.empty((64, 0))), extras.get("choices", np.empty((64, 0), int))]
    np.testing.assert_allclose(extras["log_probs"], expected.log_probs(*taken), atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize(("kind", "downscale"), [("simple", 2), ("nature_cnn", 4), ("match3", 2)])
def test_a_downscaled_and_normalised_camera_gives_the_same_from_bytes_floats_and_onnx(kind, downscale):
    spec = BehaviorSpec(
        (ObservationSpec((2, 39, 42)),), ActionSpec(2, low=(-np.inf,) * 2, high=(np.inf,) * 2)
    )
    network = {"vis_encode_type": kind, "downscale": downscale, "normalize_images": True, "hidden_units": 8}
    policy, pixels = random_policy(spec, network), np.random.default_rng(0).integers(256, size=(3, 2, 39, 42))
    steps = Steps(range(3), [pixels / 255], action_masks=np.ones((3, 0)))
    expected = run(export_policy(policy, spec), steps)["deterministic_continuous_actions"]
    for seen in (steps.observations, [pixels.astype(np.uint8)]):
        found = jax.jit(Policy.__call__)(policy, seen, steps.action_masks).mean
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_jax_and_onnx_sample_the_same_actions_from_the_same_noise():
    spec = SPECS["hybrid, several observations"]
    policy, steps = random_policy(spec), random_steps(spec, 64)
    explored = PolicyBrain(policy, spec, np.random.default_rng(0)).decide(steps)
    rng = np.random.default_rng(0)
    noise = Noise(rng.standard_normal((64, 3), np.float32), rng.gumbel(size=(64, 5)))
    continuous, discrete, extras = jax.jit(Policy.sample)(
        policy, steps.observations, steps.action_masks, noise
    )
    np.testing.assert_allclose(continuous, explored.continuous, atol=1e-5)
    np.testing.assert_array_equal(discrete, explored.discrete)
    np.testing.assert_allclose(extras["log_probs"], explored.extras["log_probs"], atol=1e-4)


@pytest.mark.parametrize("sampler", ["model", "explorer"])
def test_samples_follow_the_distribution(sampler):
    spec = vector_spec(continuous_size=1, discrete_branches=(4,), low=(-np.inf,), high=(np.inf,))
    policy = random_policy(spec)
    steps = Steps(range(20_000), [np.ones((20_000, 3))], action_masks=[[1, 1, 0, 1]] * 20_000)
    if sampler == "model":
        outputs = run(export_policy(policy, spec), steps)
        continuous, discrete = outputs["continuous_actions"], outputs["discrete_actions"]
    else:
        actions = PolicyBrain(policy, spec, np.random.default_rng(0)).decide(steps)
        continuous, discrete = actions.continuous, actions.discrete
    expected = policy([steps.observations[0][:1]], steps.action_masks[:1])
    assert continuous.mean() == pytest.approx(float(expected.mean[0, 0]), abs=0.03)
    assert continuous.std() == pytest.approx(float(np.exp(expected.log_std[0, 0])), abs=0.03)
    shares = np.bincount(discrete[:, 0]) / 20_000
    np.testing.assert_allclose(shares, jax.nn.softmax(expected.branch_logits[0][0]), atol=0.015)
    assert shares[2] == 0


def test_one_sided_bounds_hold():
    spec = vector_spec(continuous_size=2, low=(5, -np.inf), high=(np.inf, -5))
    sampled = run(export_policy(random_policy(spec), spec), random_steps(spec, 200))["continuous_actions"]
    assert sampled[:, 0].min() == 5 < np.median(sampled[:, 0])
    assert sampled[:, 1].max() == -5 > np.median(sampled[:, 1])


def interface(model):
    def shapes(values):
        tensors = {value.name: value.type.tensor_type for value in values}
        return {name: (t.elem_type, [d.dim_value for d in t.shape.dim]) for name, t in tensors.items()}

    return shapes(model.graph.input), shapes(model.graph.output), model.opset_import[0].version


@needs_unity_data
@pytest.mark.parametrize(
    ("file", "spec"),
    [("3DBall", vector_spec(8, continuous_size=2)), ("Basic", vector_spec(20, discrete_branches=(3,)))],
)
def test_the_interface_is_that_of_ml_agents_own_models(file, spec):
    theirs, ours = onnx.load(UNITY_DATA / "models" / f"{file}.onnx"), export_policy(random_policy(spec), spec)
    assert interface(ours) == interface(theirs)
    our_outputs, their_outputs = (run(model, random_steps(spec, 2)) for model in (ours, theirs))
    for name in their_outputs:
        if not name.endswith("actions"):
            np.testing.assert_array_equal(our_outputs[name], their_outputs[name], strict=True)


@needs_unity_data
def test_unity_supports_every_operator():
    supported = set((UNITY_DATA / "sentis-operators.txt").read_text().splitlines())
    models = [
        export_policy(random_policy(s, network), s) for s in SPECS.values() for network in NETWORKS.values()
    ]
    assert {node.op_type for model in models for node in model.graph.node} <= supported


def test_a_game_needs_only_numpy_and_onnxruntime():
    model = brainyard.train(Forbidden, max_opts=10, **QUICK).best_model
    script = f"""
import sys, brainyard
brain = brainyard.load({str(model)!r})
print(brain.act([1, 0, 0]), brain.act([1, 0, 0], action_mask=[0, 0, 1]))
print([name for name in ("jax", "onnx", "gymnasium", "pydantic", "rich") if name in sys.modules])
"""
    assert subprocess.check_output(
        [sys.executable, "-c", script], text=True, timeout=DEADLINE
    ).splitlines() == ["6 7", "[]"]


def test_sampling_is_repeatable_with_a_seed():
    model = brainyard.train(Match, max_steps=1, **QUICK).best_model
    steps = Steps(range(100), [np.zeros((100, 3))])
    a, b, c = (
        brainyard.load(model, deterministic=False, seed=seed).decide(steps).discrete for seed in (1, 1, 2)
    )
    assert (a == b).all() and (a != c).any()


def test_bad_models_are_explained():
    good = brainyard.train(Match, max_steps=1, **QUICK).best_model

    def with_metadata(change):
        model = onnx.load(good)
        model.metadata_props[0].value = json.dumps({**json.loads(model.metadata_props[0].value), **change})
        return model.SerializeToString()

    cases = {
        "not a whole ONNX model": good.read_bytes()[:1000],
        "Upgrade Brainyard": with_metadata({"format_version": 99}),
        "damaged metadata": with_metadata({"spec": 3}),
        "lacks the .brainyard. metadata": export_policy(
            random_policy(vector_spec()), vector_spec()
        ).SerializeToString(),
    }
    for message, content in cases.items():
        Path("bad.onnx").write_bytes(content)
        with pytest.raises(InputError, match=message):
            brainyard.load("bad.onnx")
    with pytest.raises(InputError, match=r"shape \(2,\)"):
        brainyard.load(good).act([1, 2])
