"""Finding the command, running it, and turning what happens into an exit code."""

import argparse
import gc
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar

from neutronkit import advice
from neutronkit.cli.commands import COMMANDS, Command, find_command
from neutronkit.cli.parser import Parser
from neutronkit.errors import NeutronKitError
from neutronkit.isolation import INTERRUPTED, Crash, supervise, was_interrupted
from neutronkit.report.console import printable
from neutronkit.version import __version__

T = TypeVar("T")

_AFTER_A_CRASH = (
    "The model may be damaged, too large, or beyond what that library can run. Export it again, "
    "or convert a part of it with `onnx2tflite MODEL --outputs` to find the operator."
)
_AGAIN = f"import sys; del sys.argv[0]; from {__name__} import main; sys.exit(main())"
_VERSION = f"neutronkit {__version__}"


def main() -> int:
    """The entry point of every installed command."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin
    gc.set_threshold(200_000)  # imports and graphs make many objects, and few cycles
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    program = os.path.basename(sys.argv[0]).removesuffix(".exe")
    try:
        # A terminated run unwinds like an interrupted one, so it leaves no partial output either.
        if (code := supervise([sys.executable, "-P", "-c", _AGAIN, *sys.argv])) is not None:
            os._exit(code)  # the parent has only waited, so there is nothing to tidy up
        code = run(program, sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except Crash as crash:
        print(printable(f"{program}: error: {crash}. {_AFTER_A_CRASH}"), file=sys.stderr)
        return crash.exit_code
    except BrokenPipeError:  # as in `neutronkit disassemble model.tflite | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    gc.freeze()  # spares a last collection at exit
    return code


def run(program: str, words: Sequence[str]) -> int:
    """Run the command line `program words...` and return its exit code."""
    if command := find_command(program):
        return _run_command(command, program, program, words)
    first = words[0] if words else ""
    if command := find_command(first):
        return _run_command(command, first, f"neutronkit {first}", words[1:])
    if first == "help" and len(words) > 1:
        return run(program, [words[1], "--help"])
    if first in ("-h", "--help", "help", "--version"):
        print(_VERSION if first == "--version" else _overview())
        return 0
    problem = f"unknown command {first!r}" if first else "a command is needed"
    print(f"neutronkit: error: {problem}.\n\n{_overview()}", file=sys.stderr)
    return NeutronKitError.exit_code


def _overview() -> str:
    rows = [
        f"  {command.name:<14} {command.summary}"
        + "".join(f" ({name})" for name in command.vendor_names[:1] if name != command.name)
        for command in COMMANDS
    ]
    return "\n".join([
        "usage: neutronkit COMMAND [options]",
        "",
        "Take an ONNX or TensorFlow model to NXP's eIQ Neutron NPU.",
        "",
        "commands (with NXP's names for them, which work too):",
        *rows,
        "",
        "example:",
        "  neutronkit build model.onnx --dataset photos/ --target imx95",
    ])  # fmt: skip


def make_parser(command: Command, prog: str) -> Parser:
    module = import_module(command.module)
    parser = Parser(prog, module.DESCRIPTION, module.EXAMPLE)
    module.add_arguments(parser)
    common = parser.add_argument_group("common options")
    common.add_argument("--json", metavar="FILE", help="also write the result as JSON")
    common.add_argument(
        "-v", "--verbose", action="store_true", help="print more, and any traceback"
    )
    common.add_argument("--quiet", action="store_true", help="print only warnings and errors")
    common.add_argument("--version", action="version", version=_VERSION)
    return parser


def _run_command(command: Command, invoked_as: str, prog: str, words: Sequence[str]) -> int:
    args = argparse.Namespace(verbose=False)
    try:
        parser = make_parser(command, prog)
        args = parser.parse(words)
        args.invoked_as = invoked_as.replace("_", "-")
        from neutronkit.cli.execute import execute

        with advice.command_flags(parser.flags):
            execute(import_module(command.module).run, args)
    except SystemExit as stop:  # --help and --version
        return int(stop.code or 0)
    except BrokenPipeError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, KeyboardInterrupt) or was_interrupted():
            print(f"{prog}: interrupted.", file=sys.stderr)
            return INTERRUPTED
        if args.verbose:
            import traceback

            traceback.print_exc()
        with suppress(OSError):
            sys.stdout.flush()
        print(printable(f"{prog}: error: {_explain(error)}"), file=sys.stderr)
        return getattr(error, "exit_code", NeutronKitError.exit_code)
    return 0


def call(function: Callable[..., T], args: argparse.Namespace, **given: Any) -> T:
    """Call a command's API function. A parameter gets what is `given`, or the flag of its name."""
    parameters = inspect.signature(function).parameters
    flags = {name: value for name, value in vars(args).items() if name in parameters}
    return function(**flags | given)


def _explain(error: Exception) -> str:
    if isinstance(error, NeutronKitError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Check the sizes of the model's tensors, or use a larger machine."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return (
        f"internal error: unexpected {type(error).__name__}: {error}. This is a fault in "
        "neutronkit: please report it, with the traceback that --verbose prints."
    )
