"""The files of a build."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from neutronkit.api.build.start import sha256
from neutronkit.files import write_files
from neutronkit.report.build_record import BuildResult
from neutronkit.report.build_view import summary
from neutronkit.report.html import render_report
from neutronkit.report.json_view import to_json

_ACCOUNTS = {"report": "report.html", "record": "build.json"}
# A build that fails a check must leave the last good one whole, so it has names of its own.
_FAILED_ACCOUNTS = {"report": "report.failed.html", "record": "build.failed.json"}


def product_names(stem: str) -> dict[str, str]:
    return {
        "float_model": f"{stem}_float.tflite",
        "profile": f"{stem}_profile.csv",
        "int8_model": f"{stem}_int8.tflite",
        "compiled_model": f"{stem}_compiled.tflite",
        "vendor_model": f"{stem}_vendor.tflite",
    }


def all_names(stem: str) -> list[str]:
    return [*product_names(stem).values(), *_ACCOUNTS.values(), *_FAILED_ACCOUNTS.values()]


def save(
    result: BuildResult, products: dict[str, bytes], folder: Path | None, stem: str
) -> BuildResult:
    """Write the products, which are keyed by role, with the report and the record."""
    if folder is None:
        return result
    kept = {} if result.failed_checks else products
    accounts = _FAILED_ACCOUNTS if result.failed_checks else _ACCOUNTS
    names = {role: name for role, name in product_names(stem).items() if role in kept}
    hashes = {names[role]: sha256(data) for role, data in kept.items()}
    result = replace(result, folder=folder, files=names | accounts, sha256=hashes)
    layers = result.evaluation.layers if result.evaluation else ()
    contents: dict[str, bytes | str] = {
        **kept,
        "report": render_report(result.compilation, layers=layers, summary=summary(result)),
        "record": to_json(result),
    }
    write_files({folder / result.files[role]: data for role, data in contents.items()})
    for name in () if result.failed_checks else _FAILED_ACCOUNTS.values():
        with suppress(OSError):
            (folder / name).unlink()
    return result
