"""The files of a build."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from neutronkit.api.recipe import Recipe
from neutronkit.api.recipe_file import write_recipe
from neutronkit.api.stages.start import sha256
from neutronkit.files import output_folder, write_files
from neutronkit.report.build_record import BuildResult
from neutronkit.report.build_view import html_report
from neutronkit.report.json_view import to_json
from neutronkit.tasks.app.inference import HEAD, VENDOR_MODEL

_ACCOUNTS = {"report": "report.html", "record": "build.json"}
# A build that fails a check must leave the last good one whole, so it has names of its own.
_FAILED_ACCOUNTS = {"report": "report.failed.html", "record": "build.failed.json"}
# The app would use these if an earlier build had left them there.
_OPTIONAL_IN_APP = (HEAD, VENDOR_MODEL, "c/model.h")


def product_names(stem: str) -> dict[str, str]:
    return {
        "recipe": "recipe.toml",
        "float_model": f"{stem}_float.tflite",
        "profile": f"{stem}_profile.csv",
        "int8_model": f"{stem}_int8.tflite",
        "head": f"{stem}_head.tflite",
        "compiled_model": f"{stem}_compiled.tflite",
        "vendor_model": f"{stem}_vendor.tflite",
    }


def fault_name(stem: str) -> str:
    return f"{stem}_fault.tflite"


def all_names(stem: str) -> list[str]:
    accounts = [*_ACCOUNTS.values(), *_FAILED_ACCOUNTS.values()]
    return [*product_names(stem).values(), fault_name(stem), *accounts]


def save(
    result: BuildResult,
    products: Mapping[str, bytes],
    app: Mapping[str, bytes],
    folder: Path | None,
    recipe: Recipe,
) -> BuildResult:
    """Write the products (by role) and the app (by path), with the report and the record."""
    if folder is None:
        return result
    stem = recipe.stem
    products = {**products, "recipe": write_recipe(recipe, folder).encode()}
    if result.failed_checks:
        products, app = {}, {}
    accounts = _FAILED_ACCOUNTS if result.failed_checks else _ACCOUNTS
    names = {role: name for role, name in product_names(stem).items() if role in products}
    hashes = {names[role]: sha256(data) for role, data in products.items()}
    app_folder = folder / f"{stem}_app"
    names |= {"app": app_folder.name} if app else {}
    result = replace(result, folder=folder, files=names | accounts, sha256=hashes)

    contents: dict[Path, bytes | str] = {
        **{folder / names[role]: data for role, data in products.items()},
        **{app_folder / path: data for path, data in app.items()},
        folder / accounts["report"]: html_report(result),
        folder / accounts["record"]: to_json(result),
    }
    with ExitStack() as folders:
        for parent in sorted({path.parent for path in contents}):
            folders.enter_context(output_folder(parent))
        write_files(contents)
    outdated = [app_folder / path for path in _OPTIONAL_IN_APP if app and path not in app]
    outdated += [] if result.failed_checks else [folder / n for n in _FAILED_ACCOUNTS.values()]
    for path in outdated:
        with suppress(OSError):
            path.unlink()
    return result
