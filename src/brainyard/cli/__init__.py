"""The `brainyard` command. Each subcommand imports what it needs only when it runs."""

import gc
import os
import pkgutil
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import FrameType

from cyclopts import App, CycloptsError, Parameter

from brainyard import __version__
from brainyard.cli import commands
from brainyard.cli.commands import learn, player, train
from brainyard.cli.flags import with_config_keys
from brainyard.cli.output import (
    EXIT_BAD_INPUT,
    EXIT_FAILED,
    EXIT_INTERRUPTED,
    Output,
    allow_any_text,
    printing_output,
    showing_warnings,
)
from brainyard.core.errors import BrainyardError, InputError, describe
from brainyard.core.system.collecting import seldom_collecting
from brainyard.core.system.interrupts import ENDING_SIGNALS, leave_terminal

_INSTALL_COMPLETION = "--install-completion"

app = App(
    name="brainyard",
    help="Train a brain for a game or simulation, and keep the best model as ONNX.\n\n"
    f"For completion with the Tab key, run: brainyard {_INSTALL_COMPLETION}",
    version=__version__,
    help_format="plaintext",  # rendering Markdown would take a fifth of the time
    default_parameter=Parameter(negative=()),
)
for _module in pkgutil.iter_modules(commands.__path__):
    _command = pkgutil.resolve_name(f"{commands.__name__}.{_module.name}:{_module.name}_command")
    if _command.__annotations__["return"] is Output:
        _command = printing_output(_command)
    app.command(_command, name=_module.name.replace("_", "-"))
# These take command lines that the parser would not.
_RESPELLINGS = {"learn": learn.respell, "player": player.respell, "train": train.respell}


def parse(arguments: Sequence[str]) -> Callable[[], int | None]:
    """The command that a command line names, ready to be called."""
    if arguments and arguments[0] in _RESPELLINGS:
        arguments = _RESPELLINGS[arguments[0]](list(arguments))
    if _INSTALL_COMPLETION in arguments[:1] and _INSTALL_COMPLETION not in app:
        app.register_install_completion_command()  # only now, since its imports would slow every start
    command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
    return partial(command, *bound.args, **bound.kwargs)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and give its exit status."""
    allow_any_text()
    named = app[arguments[0]] if arguments and arguments[0] in app else None
    reworded = partial(with_config_keys, command=named)
    try:
        command = parse(arguments)
        with showing_warnings(reworded):
            return command() or 0
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", *interrupt.args, file=sys.stderr)
        return EXIT_INTERRUPTED
    except Exception as error:
        if os.environ.get("BRAINYARD_TRACEBACK"):
            raise
        is_explained = isinstance(error, BrainyardError | CycloptsError | OSError)
        message = str(error) if is_explained else f"{describe(error)}. Set BRAINYARD_TRACEBACK=1 to see more."
        message = reworded(message) if isinstance(error, BrainyardError) else message
        print(f"Error: {message}", file=sys.stderr)
        return EXIT_BAD_INPUT if isinstance(error, InputError | CycloptsError) else EXIT_FAILED


def _as_ctrl_c(number: int, frame: FrameType | None) -> None:
    if number == getattr(signal, "SIGHUP", None):
        # It often comes twice, and the second must not stop the saving.
        signal.signal(number, signal.SIG_IGN)
        leave_terminal()
    handler = signal.getsignal(signal.SIGINT)
    (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)


def main() -> None:
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _as_ctrl_c)
    with seldom_collecting():
        status = run(sys.argv[1:])
        gc.freeze()  # or every object would be scanned once more at exit
    sys.exit(status)
