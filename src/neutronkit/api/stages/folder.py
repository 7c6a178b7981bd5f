"""The files of a build."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from neutronkit.api.recipe import Recipe
from neutronkit.api.recipe_file import states_the_same, write_recipe
from neutronkit.api.stages.rebuild import plan_rebuild, recorded_hashes
from neutronkit.files import sha256
from neutronkit.report.build_record import BuildResult
from neutronkit.report.build_view import html_report
from neutronkit.report.json_view import to_json
from neutronkit.report.private_paths import without_paths
from neutronkit.tasks.app.inference import VENDOR_MODEL

_RECIPE = "recipe.toml"
_ACCOUNTS = {"report": "report.html", "record": "build.json", "pictures": "report_pictures"}
# A build that fails a check must leave the last good one whole, so it has names of its own.
_FAILED_ACCOUNTS = {
    "report": "report.failed.html",
    "record": "build.failed.json",
    "pictures": "report_failed_pictures",
}


def product_names(stem: str) -> dict[str, str]:
    """By role. The last two are folders."""
    return {
        "recipe": _RECIPE,
        "float_model": f"{stem}_float.tflite",
        "profile": f"{stem}_profile.csv",
        "int8_model": f"{stem}_int8.tflite",
        "head": f"{stem}_head.tflite",
        "compiled_model": f"{stem}_compiled.tflite",
        "vendor_model": f"{stem}_vendor.tflite",
        "fault": f"{stem}_fault.tflite",
        "app": f"{stem}_app",
        "firmware": f"{stem}_firmware",
    }


def file_names(stem: str) -> list[str]:
    roles = [*product_names(stem).items(), *_ACCOUNTS.items(), *_FAILED_ACCOUNTS.items()]
    return [name for role, name in roles if role not in ("app", "firmware", "pictures")]


def save(
    result: BuildResult,
    products: Mapping[str, bytes | Mapping[str, bytes]],
    folder: Path,
    recipe: Recipe,
) -> BuildResult:
    """Write the products, which are files or folders by role, with the report and the record."""
    failed = bool(result.failed_checks)
    accounts = _FAILED_ACCOUNTS if failed else _ACCOUNTS
    names = product_names(recipe.stem) | accounts
    stated = write_recipe(recipe, folder)
    contents = {} if failed else {**products, "recipe": stated.encode("utf-8", "replace")}
    contents["pictures"] = _pictures(result)
    contents = {role: part for role, part in contents.items() if part}
    files = {
        f"{names[role]}/{path}".rstrip("/"): data
        for role, part in contents.items()
        for path, data in ({"": part} if isinstance(part, bytes) else part).items()
    }

    earlier = recorded_hashes(folder / _FAILED_ACCOUNTS["record"])
    outdated = [_FAILED_ACCOUNTS["pictures"]]
    if not failed:
        earlier |= recorded_hashes(folder / _ACCOUNTS["record"])
        # Another model may have been built into the same folder, and its files are not ours.
        outdated += [name for role, name in names.items() if role != "fault"]
    # Users run NXP's compiler themselves, and put its result where the app looks for it.
    compiled_by_hand = [names["vendor_model"], f"{names['app']}/{VENDOR_MODEL}"]
    int8 = folder / names["int8_model"]
    is_other_model = not failed and int8.is_file() and int8.read_bytes() != result.int8_model
    rebuild = plan_rebuild(folder, files, earlier, outdated, compiled_by_hand * is_other_model)
    if states_the_same(folder / _RECIPE, stated):
        rebuild.leave(_RECIPE)  # with the user's comments

    result = replace(
        result,
        folder=folder,
        files={
            role: names[role] for role in names if role in contents or role in ("report", "record")
        },
        sha256={name: sha256(data) for name, data in files.items()},
        warnings=(*result.warnings, *rebuild.warnings),
    )
    shared = without_paths(replace(result, folder=None), recipe)
    report = html_report(shared, names["pictures"])
    rebuild.carry_out({names["report"]: report, names["record"]: to_json(shared)})
    if not failed:
        stale = [_FAILED_ACCOUNTS["report"], _FAILED_ACCOUNTS["record"]]
        if result.vendor and not result.vendor.faults:
            stale.append(names["fault"])
        for name in stale:
            (folder / name).unlink(missing_ok=True)
    return result


def _pictures(result: BuildResult) -> dict[str, bytes]:
    """They show the user's data, so the report only links to them."""
    examples = result.evaluation.examples if result.evaluation else ()
    return {
        f"{number}_{side}.jpg": picture
        for number, example in enumerate(examples, 1)
        for side, picture in (("float", example.reference), ("int8", example.model))
    }
