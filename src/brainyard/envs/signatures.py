"""What `reset` and `step` must take and return, and the refusal of those written for the old gym."""

import inspect
from collections.abc import Mapping
from typing import Any

from brainyard.core.errors import EnvError

_FORMS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


def check_result(env: object, method: str, result: Any) -> None:
    form = _FORMS[method]
    is_sequence = isinstance(result, tuple | list)
    if is_sequence and len(result) == len(form) and isinstance(result[-1], dict | Mapping):
        return
    if method == "step" and is_sequence and len(result) == len(form) - 1:
        fault = "four values, as in the old gym"
        fix = " Split done into terminated (won or lost) and truncated (out of time)."
    elif is_sequence and len(result) == len(form):
        fault, fix = f"{result[-1]!r:.40} as its info", " The info is a dict, which may be {}."
    else:
        fault = "None" if result is None else f"{len(result)} values" if is_sequence else "one value"
        fix = " The info is a dict, which may be {}."
    raise EnvError(
        f"{type(env).__name__}.{method}() returned {fault}. {method}() must return ({', '.join(form)}).{fix}"
    )


def check_reset(env: Any, *, with_options: bool, returns: bool = True) -> None:
    """Wrappers pass `options` on even where there are none."""
    try:
        inspect.signature(env.reset).bind(seed=None, **({"options": None} if with_options else {}))
    except TypeError:
        raise EnvError(
            f"{type(env).__name__}.reset() does not take seed and options. Write it as "
            "reset(self, seed=None, options=None)." + " reset() must return (observation, info)." * returns
        ) from None
