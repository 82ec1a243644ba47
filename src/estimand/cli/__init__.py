"""The command line: a thin module for each command, which parses, calls the library and prints."""

import atexit
import gc
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from estimand.cli.compress import compress
from estimand.cli.decompress import decompress
from estimand.cli.edit import edit
from estimand.cli.encode import encode
from estimand.cli.evaluate import evaluate
from estimand.cli.inspect import inspect
from estimand.cli.interpolate import interpolate
from estimand.cli.latents import latents
from estimand.cli.output import printable
from estimand.cli.policy import policy
from estimand.cli.sample import sample
from estimand.cli.score import score
from estimand.cli.study import study
from estimand.cli.train import train
from estimand.errors import DivergedError, EstimandError

app = App(
    name="estimand",
    help="Learn a model of your images, and find out how good it is.",
    help_epilogue="Try: estimand train demo",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
)
COMMANDS: list[Callable[..., None]] = [
    train,
    evaluate,
    score,
    latents,
    sample,
    encode,
    edit,
    interpolate,
    compress,
    decompress,
    inspect,
    study,
    policy,
]
for order, command in enumerate(COMMANDS):
    app.command(command, sort_key=order)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Exit with 2 for the user's mistake, 1 for training that diverged, and 130 for Ctrl-C."""
    # Imports leave many lasting objects, which the collector would scan again and again.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
        if command in COMMANDS:
            from estimand.storage.caches import keep_compilations

            keep_compilations()
        command(*bound.args, **bound.kwargs)
    except CycloptsError as error:
        _fail(f"{error} See estimand --help.", 2)
    except (EstimandError, OSError) as error:
        _fail(str(error), 1 if isinstance(error, DivergedError) else 2)
    except MemoryError as error:
        _fail(f"Out of memory. {error} Try fewer images, or a smaller --size.", 2)
    except KeyboardInterrupt as interrupt:
        print("\n".join(["Interrupted.", *getattr(interrupt, "__notes__", [])]), file=sys.stderr)
        sys.exit(130)
    sys.exit(0)


def _fail(message: str, status: int) -> NoReturn:
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(status)
