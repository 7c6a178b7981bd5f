"""What `run` needs for a board: the INT8 model, the delegate, and a compiler for parts."""

from pathlib import Path

from neutronkit.api.run_options import RunOptions
from neutronkit.board.delegates import choose_delegate
from neutronkit.board.remote import Remote
from neutronkit.board.runner import BoardJob
from neutronkit.board.ssh import Board
from neutronkit.board.survey import survey
from neutronkit.board.wrong_layer import Compile
from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded, PathLike
from neutronkit.graph import Model
from neutronkit.runtime.compare import check_comparable
from neutronkit.runtime.model_file import ModelFile, open_model
from neutronkit.runtime.runner import check_target
from neutronkit.targets import TargetLike, load_target
from neutronkit.tflite import write_model
from neutronkit.vendor import DEFAULT_SECONDS, find_compiler
from neutronkit.vendor.running import Runner

# How `build` and the two compilers end a compiled model's name, and what its source ends in.
_ENDINGS = [
    (compiled, source)
    for compiled in ("_vendor", "_compiled", "_converted")
    for source in ("_int8", "")
]


def source_of(model: ModelFile) -> ModelFile:
    """The INT8 model that lies beside a compiled one."""
    if not model.graph_count:
        return model
    path = model.file.path or Path()
    for compiled, source in _ENDINGS:
        if path.stem.endswith(compiled):
            beside = path.with_stem(path.stem.removesuffix(compiled) + source or path.stem)
            if beside != path and beside.is_file():
                return open_model(beside)
    raise NeutronKitError(
        f"{model.name}: no INT8 model of a like name lies beside it. Give --compare the model "
        "that it was compiled from."
    )


def plan_for_board(
    host: str | Board, model: ModelFile, original: ModelFile | None, options: RunOptions
) -> BoardJob:
    board = Board(host) if isinstance(host, str) else host
    target, vendor_compiler = options.target, options.vendor_compiler
    is_compiled = bool(model.graph_count)
    if options.tolerance is not None and original is None:
        raise NeutronKitError("--tolerance needs --compare.")
    lacks_compiler = model.has_nxp_graphs and vendor_compiler is None
    if options.each_layer and (original is None or lacks_compiler):
        raise NeutronKitError(
            "--each-layer needs --compare, and for a model of NXP's compiler --vendor-compiler."
        )
    if options.use_neutron_runtime is False and (is_compiled or vendor_compiler):
        raise NeutronKitError(f"{model.name}: a compiled model needs --use-neutron-runtime=true.")
    if model.graphs and vendor_compiler:
        raise NeutronKitError(
            f"{model.name}: neutronkit compiled this model. For NXP's compiler, give the INT8 one."
        )
    if original:
        check_comparable(model, original, by_name=True)
    check_target(model, target)
    facts = survey(board)
    compile_part: Compile | None = None if is_compiled else _as_it_is
    if model.graphs:
        compile_part = _own_compile(target or model.validate()[0].target)
    elif vendor_compiler is not None:
        named = load_target(target).name if target else model.nxp and model.nxp.target
        compile_part = _vendor_compile(vendor_compiler, named or facts.target)
        model = model if is_compiled else compile_part(model.model)
    delegate = choose_delegate(board, facts, model, options.external_delegate_path)
    remote = Remote(board, delegate, options.num_threads)
    checks = options.tolerance, options.each_layer, options.reset_state
    return BoardJob(remote, model, original, compile_part, *checks)


def _vendor_compile(where: PathLike, target: str) -> Compile:
    if not target:
        raise NeutronKitError("neither the model nor the board names its chip. Add --target.")
    runner = Runner(find_compiler(where), target, DEFAULT_SECONDS)

    def compile_part(part: Model) -> ModelFile:
        run = runner.run(part)
        if run.output is None:
            raise NeutronKitError(f"NXP's compiler {run.symptom}.")
        return run.output

    return compile_part


def _own_compile(target: TargetLike) -> Compile:
    def compile_part(part: Model) -> ModelFile:
        from neutronkit.api.compile import compile_in_memory  # slow to import, and seldom needed

        compiled = compile_in_memory(part, "a part", target=load_target(target))
        return open_model(Loaded("a part", compiled.model))

    return compile_part


def _as_it_is(part: Model) -> ModelFile:
    return ModelFile.written_from(part, Loaded("a part", write_model(part)))
