"""Game engines' wire protocols. Each engine has a package, which gives a `Target` and a `VecEnv`."""

# The word before the colon in a target such as `unity:PATH`, and the class that is made from that whole text.
ENGINES = {
    "unity": "brainyard.engines.unity.target:UnityTarget",
    "godot": "brainyard.engines.godot.target:GodotTarget",
}


def engine_of(target: str) -> str | None:
    return ENGINES.get(target.partition(":")[0].strip().lower())
