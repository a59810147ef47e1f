"""Runs inside ML-Agents' own environment: `unity_peer.py TASK INPUT OUTPUT`, with JSON in both files."""

import json
import sys
from pathlib import Path
from unittest.mock import MagicMock


def _rows(decisions, terminals):
    def side(steps):
        return {
            "ids": steps.agent_id.tolist(),
            "observations": [each.tolist() for each in steps.obs],
            "rewards": steps.reward.tolist(),
            "groups": list(steps.group_id),
            "group_rewards": steps.group_reward.tolist(),
        }

    masks = decisions.action_mask and [branch.tolist() for branch in decisions.action_mask]
    return {
        "deciding": {**side(decisions), "forbidden": masks},
        "done": {**side(terminals), "interrupted": terminals.interrupted.tolist()},
    }


def _spec(spec):
    observations = [
        [list(each.shape), each.name, each.observation_type.value, [int(p) for p in each.dimension_property]]
        for each in spec.observation_specs
    ]
    return [observations, spec.action_spec.continuous_size, list(spec.action_spec.discrete_branches)]


def decode(recordings):
    """Each recording is a player's calls and the trainer's answers, in hex."""
    from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
    from mlagents_envs.rpc_utils import behavior_spec_from_proto, steps_from_proto

    def exchanges(recording):
        specs = {}
        for call, answer in recording:
            said = UnityMessageProto.FromString(bytes.fromhex(call)).unity_output
            orders = UnityMessageProto.FromString(bytes.fromhex(answer)).unity_input.rl_input
            lists = said.rl_output.agentInfos
            for brain in said.rl_initialization_output.brain_parameters:
                specs[brain.brain_name] = behavior_spec_from_proto(brain, lists[brain.brain_name].value[0])
            yield {
                name: {
                    "spec": _spec(specs[name]),
                    **_rows(*steps_from_proto(lists[name].value, specs[name])),
                    "actions": [
                        [list(each.continuous_actions), list(each.discrete_actions)]
                        for each in orders.agent_actions[name].value
                    ],
                }
                for name in lists
            }

    return [list(exchanges(each)) for each in recordings]


def drive(job):
    """The real UnityEnvironment starts a build, and answers with constant actions."""
    import numpy as np
    from mlagents_envs.base_env import ActionTuple
    from mlagents_envs.environment import UnityEnvironment
    from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
    from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
    from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel

    engine, parameters, stats = (
        EngineConfigurationChannel(),
        EnvironmentParametersChannel(),
        StatsSideChannel(),
    )
    engine.set_configuration_parameters(time_scale=20.0)
    parameters.set_float_parameter("gravity", 5.0)
    env = UnityEnvironment(
        job["build"],
        base_port=job["port"],
        seed=7,
        side_channels=[engine, parameters, stats],
        no_graphics=True,
    )
    env.reset()
    (name,), seen = env.behavior_specs, []
    for _ in range(job["steps"]):
        decisions, terminals = env.get_steps(name)
        seen.append(_rows(decisions, terminals))
        env.set_actions(name, ActionTuple(np.tile([0.5, -1.0], (len(decisions), 1))))
        env.step()
    env.close()
    return {"name": name, "seen": seen, "statistics": sorted(stats.get_and_reset_stats())}


def side_channels(_):
    from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
    from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
    from mlagents_envs.side_channel.side_channel_manager import SideChannelManager

    engine, parameters = EngineConfigurationChannel(), EnvironmentParametersChannel()
    engine.set_configuration_parameters(320, 200, 3, 7.5, -1, 60)
    parameters.set_float_parameter("a", 0.25)
    parameters.set_uniform_sampler_parameters("b", 1, 2, 11)
    parameters.set_gaussian_sampler_parameters("c", 3, 0.5, 12)
    parameters.set_multirangeuniform_sampler_parameters("d", [(0, 1), (4, 6)], 13)
    return SideChannelManager([engine, parameters]).generate_side_channel_messages().hex()


def demos(paths):
    from mlagents.trainers.demo_loader import load_demonstration
    from mlagents_envs.rpc_utils import steps_from_proto

    def read(path):
        spec, pairs, count = load_demonstration(path)
        actions = [
            [*each.continuous_actions, *each.discrete_actions] or list(each.vector_actions_deprecated)
            for each in (pair.action_info for pair in pairs)
        ]
        rows = _rows(*steps_from_proto([pair.agent_info for pair in pairs], spec))
        return {"spec": _spec(spec), "count": count, "actions": actions, **rows}

    return [read(path) for path in paths]


def parse(command_lines):
    """What ML-Agents' parser makes of each."""
    from mlagents.plugins.trainer_type import register_trainer_plugins
    from mlagents.trainers.cli_utils import DetectDefault, parser
    from mlagents.trainers.settings import RunOptions, TrainerSettings

    register_trainer_plugins()

    def read(arguments):
        TrainerSettings.default_override, DetectDefault.non_default_args = None, set()
        return RunOptions.from_argparse(parser.parse_args(arguments)).as_dict()

    flags = sorted(flag for action in parser._actions for flag in action.option_strings)
    return {"flags": flags, "options": [read(each) for each in command_lines]}


if __name__ == "__main__":
    task, source, target = sys.argv[1:]
    # The trainer's readers import these, but never use them.
    unused = ["h5py", "torch", "torch.utils", "torch.utils.tensorboard", "mlagents.torch_utils.globals"]
    sys.modules.update(dict.fromkeys([*unused, "mlagents.torch_utils"], absent := MagicMock()))
    absent.torch.__version__ = "none"
    absent.torch.nn.Module = absent.nn.Module = type("Module", (), {})
    Path(target).write_text(json.dumps(globals()[task](json.loads(Path(source).read_text()))))
