"""What happens around every command: progress, --quiet, --verbose and --json."""

import argparse
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout

from neutronkit.errors import CheckFailed
from neutronkit.files import check_outputs, protects_inputs, write_file
from neutronkit.report.json_view import to_json
from neutronkit.report.progress_view import show_progress


@protects_inputs
def execute(run: Callable[[argparse.Namespace], object], args: argparse.Namespace) -> None:
    check_outputs([args.json], _other_paths(args))
    try:
        with (
            redirect_stdout(io.StringIO()) if args.quiet else nullcontext(),
            nullcontext() if args.quiet else show_progress(),
            _showing_skipped_rewrites() if args.verbose else nullcontext(),
        ):
            result = run(args)
    except CheckFailed as failure:
        # A CI gate that fails still wants the figures.
        if args.json and failure.result is not None:
            write_file(args.json, to_json(failure.result))
        raise
    if args.json:
        write_file(args.json, to_json(result))


@contextmanager
def _showing_skipped_rewrites() -> Iterator[None]:
    from neutronkit.graph.skips import recording_skips
    from neutronkit.report.skips_view import show_skips

    with recording_skips() as log:
        yield
    show_skips(log)


def _other_paths(args: argparse.Namespace) -> Iterator[object]:
    """Every value but --json's. Any of them may name a file that the JSON must not replace."""
    for name, value in vars(args).items():
        if name not in ("json", "invoked_as"):
            yield from value if isinstance(value, list) else [value]
