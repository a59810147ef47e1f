"""`--inference`: a run's models play in Unity, and nothing is learned or written."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache
from time import perf_counter

from brainyard.brains.onnx_brain import OnnxBrain, load
from brainyard.config.image_order import FLOAT_IMAGES, order_layer, order_of_model, order_of_run
from brainyard.config.launch import Launch
from brainyard.config.layers import Layer, layer_of
from brainyard.config.mlagents.options import Options
from brainyard.config.mlagents.translation import init_path
from brainyard.config.schema import RunConfig
from brainyard.core.episodes import EpisodeTracker
from brainyard.core.errors import EnvClosedError, InputError
from brainyard.core.system.log import log
from brainyard.envs.target import Target
from brainyard.rollout.collector import LocalCollector
from brainyard.runs.folder import RunFolder
from brainyard.runs.recorders.basic import Recorder
from brainyard.runs.recorders.summaries import episode_figures
from brainyard.training.results import TrainResult
from brainyard.training.warm_start.sources import find_source


def run_inference(
    options: Options,
    target: Target,
    player: Layer,
    launch: Launch,
    folder: RunFolder,
    recorders: Sequence[Recorder],
    *,
    deterministic: bool,
) -> TrainResult:
    """Plays until Ctrl-C, or until the player closes."""
    source = options.sections.checkpoint_settings.initialize_from
    if not (launch.resume or source):
        raise InputError("--inference needs a trained model. Add --resume, or --initialize-from.")
    path = find_source(source, launch.results) if source else folder.path
    if (path.is_dir() and not RunFolder(path).behaviors_with_models()) or not path.exists():
        raise InputError(f"There is no model in {path}. Check --run-id and --results-dir.")
    if not player.values["env_args"].get(FLOAT_IMAGES):
        order = order_of_run(path) if path.is_dir() else order_of_model(load(path))
        player = player.under(order_layer(player, order))
    parameters = {"environment_parameters": options.sections.environment_parameters}
    run = player.under(Layer(layer_of(parameters).values, options.layer.places)).build(RunConfig)
    steps: Counter[str] = Counter()
    episodes: dict[str, EpisodeTracker] = defaultdict(EpisodeTracker)
    started, env_closed = perf_counter(), False
    settings, prefer_best = cache(options.behavior), not launch.resume

    def brain_for(name: str) -> OnnxBrain:
        own = init_path(name, settings(name), options)
        place = find_source(own, launch.results) if own else path
        model = RunFolder(place).trained_model(name, prefer_best=prefer_best) if place.is_dir() else place
        if model is None:
            raise InputError(f"{place} has no model for {name!r}. Train that behaviour first.")
        is_fixed = deterministic or settings(name).network_settings.deterministic
        brain = load(model, deterministic=is_fixed, seed=run.seed)
        brain.bind(env.specs[name])
        log.info("%s is played by %s.", name, model)
        return brain

    arguments = target.training_arguments(run.env_args, run.seed, None)
    with suppress(KeyboardInterrupt), closing(target.open(run.num_envs, arguments)) as env:
        env.set_parameters(run.parameters(final=True))
        collector = LocalCollector(env, {}, run.seed, newcomer=brain_for, phase="inference")
        try:
            while True:
                for name, (batch, _) in collector.exchange().items():
                    episodes[name].add(batch)
                    interval = settings(name).summary_freq
                    before, steps[name] = steps[name], steps[name] + batch.n_decisions
                    if steps[name] // interval > before // interval:
                        record = {"behavior": name, "n_steps": steps[name] // interval * interval}
                        figures = episode_figures(episodes[name].take_finished())
                        for recorder in recorders:
                            recorder.write({**record, "seconds": perf_counter() - started, **figures})
        except EnvClosedError:
            env_closed = True
    return TrainResult(path, steps.total(), 0, perf_counter() - started, "interrupt", {}, env_closed)
