"""What deploy and doctor print."""

import textwrap

from neutronkit.board.deploy import DeployResult
from neutronkit.board.doctor import Diagnosis
from neutronkit.board.findings import Finding
from neutronkit.board.survey import Survey
from neutronkit.report.console import byte_size, note, say, table, warn
from neutronkit.report.inspect_view import origin
from neutronkit.runtime.driver import RuntimeVersion
from neutronkit.wording import counted

_WIDTH = 100


def show_deployment(result: DeployResult) -> None:
    if result.files:
        rows = [(f.path, byte_size(f.size_bytes), f"sha256 {f.sha256[:16]}") for f in result.files]
        say(f"On {result.host}, with verified checksums:", *table(rows, "<>"))
    if result.restored:
        say(f"Restored on {result.host}:", *(f"  {path}" for path in result.restored))
    note(result.notes)
    warn(result.warnings)


def show_diagnosis(diagnosis: Diagnosis) -> None:
    rows = [
        ("neutronkit", diagnosis.version),
        ("runtime", _runtime(diagnosis.runtime)),
        ("LiteRT", diagnosis.litert_version),
    ]
    say("This machine", *table(rows))
    if model := diagnosis.model:
        say("Model", f"  {model.name}: {origin(model)}, {counted(len(model.graphs), 'NPU graph')}")
    if diagnosis.board:
        title = f"Image in {diagnosis.board.root}" if diagnosis.board.is_image else "Board"
        say(title, *table(_board_rows(diagnosis.board)))
    say("", "Checks", *map(_finding, diagnosis.findings))
    say("", "Troubleshooting", *map(_bullet, diagnosis.troubleshooting))


def _runtime(runtime: RuntimeVersion | None) -> str:
    return f"{runtime.version}, microcode format {runtime.format}" if runtime else "not installed"


def _board_rows(board: Survey) -> list[tuple[str, str]]:
    rows = [
        ("system", ", ".join(filter(None, (board.soc, board.machine, board.system))) or "unknown"),
        ("kernel", board.kernel or "unknown"),
        ("BSP", f"{board.bsp}, going by the kernel" if board.bsp else "unknown"),
        ("TFLite", board.tflite or "unknown"),
    ]
    for part in board.nxp:
        versions = ", ".join(map(str, part.versions)) or "no version in the file"
        found = f"{versions} ({', '.join(part.paths)})" if part.paths else "missing"
        rows.append((f"NXP {part.name}", found))
    rows.append(("NXP backups", str(board.backups)))
    return [*rows, ("our runtime", _runtime(board.our_runtime))]


def _finding(finding: Finding) -> str:
    lines = [f"  {finding.level:<8} {finding.message}", *filter(None, [finding.fix])]
    return f"\n{'':11}".join(lines)


def _bullet(finding: Finding) -> str:
    return textwrap.fill(f"  - {finding}", _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
