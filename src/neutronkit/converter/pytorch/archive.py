"""Reducing a .pt2 file to its graph and its raw weights, before PyTorch sees it.

`torch.export.load` runs what a file tells it to: it unpickles example inputs and some weights,
loads compiled libraries, evaluates size expressions and guards as Python, and imports the modules
that describe nested outputs. So it gets a new archive, in which all of that is checked or left out.
"""

import ast
import io
import json
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from neutronkit.errors import NeutronKitError
from neutronkit.limits import MAX_FILE_BYTES

_GRAPH = "models/model.json"
_CONFIGS = ("data/weights/model_weights_config.json", "data/constants/model_constants_config.json")
_HEADERS = ("archive_format", "archive_version", "byteorder", ".data/version")
_AGAIN = "Export it again with torch.export.save, in PyTorch 2.9 or later."

_OPERATOR = re.compile(
    r"torch\.ops\.(aten|prims|quantized_decomposed|torchvision)\.(?!from_file\.|save\.)\w+\.[a-zA-Z]\w*"
    r"|torch\.ops\.higher_order\.[a-z]\w*|torch\.sym_[a-z]+|torch\._sym_sqrt|math\.[a-z]+"
    r"|_operator\.(add|sub|mul|truediv|floordiv|mod|pow|neg|pos|and_|or_|eq|ne|lt|le|gt|ge|getitem)"
)
_NAME = re.compile(r"[\w .:/@+-]*")  # names become parts of the Python code that PyTorch generates
_TEXT = re.compile(r"[^'\"\\\x00-\x1f]*")
_WORD = re.compile(r"[\w.+-]+")
_SIZE_FUNCTIONS = frozenset({
    "Abs", "Add", "And", "CeilDiv", "CeilToInt", "CleanDiv", "Equality", "Float", "FloatPow",
    "FloatTrueDiv", "FloorDiv", "FloorToInt", "GreaterThan", "Identity", "Integer", "IntTrueDiv",
    "LessThan", "Max", "Min", "Mod", "ModularIndexing", "Mul", "Not", "Or", "Pow", "PowByNatural",
    "PythonMod", "Rational", "RoundToInt", "StrictGreaterThan", "StrictLessThan", "Symbol",
    "ToFloat", "TruncToFloat", "TruncToInt", "Unequality", "ceiling", "floor", "false", "true",
})  # fmt: skip


@dataclass(frozen=True)
class PlainArchive:
    data: bytes
    output_keys: object
    """What the file says about the container of the outputs, such as a dictionary's keys."""


def plain_archive(data: bytes) -> PlainArchive:
    """Inputs and outputs become flat tuples, and every tensor moves to the CPU."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _rebuilt(archive)
    except (NeutronKitError, MemoryError):
        raise
    except Exception as error:  # zipfile raises many kinds, and the JSON may have any form
        raise NeutronKitError(f"the .pt2 file is damaged ({error!r:.100}). {_AGAIN}") from error


def _rebuilt(archive: zipfile.ZipFile) -> PlainArchive:
    entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
    if sum(entry.file_size for entry in archive.infolist()) > MAX_FILE_BYTES:
        raise NeutronKitError("it unpacks to more than the 2 GiB that a .tflite file holds.")
    if _GRAPH not in entries and any(name.startswith("data/aotinductor") for name in entries):
        raise NeutronKitError(f"it holds compiled code, and no exported program. {_AGAIN}")
    if not entries.keys() >= {_GRAPH, *_CONFIGS}:
        raise NeutronKitError(
            "it is in an older format, whose weights are pickled. Loading them could run any "
            f"code, so neutronkit does not. {_AGAIN}"
        )
    program = json.loads(archive.read(entries[_GRAPH]))
    output_keys = _flatten_signature(program)
    program["guards_code"] = []
    documents, payloads = {_GRAPH: program}, [name for name in _HEADERS if name in entries]
    for name in _CONFIGS:
        documents[name] = json.loads(archive.read(entries[name]))
        folder = name.rpartition("/")[0]
        payloads += (f"{folder}/{file}" for file in _raw_files(documents[name]["config"]))
    result = io.BytesIO()
    with zipfile.ZipFile(result, "w") as new:
        for name, document in documents.items():
            new.writestr(f"model/{name}", json.dumps(_checked(document)))
        for name in dict.fromkeys(payloads):
            new.writestr(f"model/{name}", archive.read(entries[name]))
        new.writestr("model/data/sample_inputs/model.pt", b"")
    return PlainArchive(result.getvalue(), output_keys)


def _raw_files(config: dict[str, Any]) -> Iterator[str]:
    for name, entry in config.items():
        if entry["use_pickle"] or not re.fullmatch(r"(weight|tensor)_\d+", entry["path_name"]):
            raise NeutronKitError(
                f"it stores {name!r} as a pickle. Loading that could run any code, so neutronkit "
                "does not. Export a model that has plain tensors only, or export it to ONNX."
            )
        yield entry["path_name"]


def _flatten_signature(program: dict[str, Any]) -> object:
    module = program["graph_module"]
    root, signature = module["module_call_graph"][0], module["signature"]
    keys = json.loads(root["signature"]["out_spec"])[1]["context"]
    inputs = [name for spec in signature["input_specs"] if (name := _argument_name(spec))]
    outputs = sum("user_output" in spec for spec in signature["output_specs"])
    leaf: dict[str, Any] = {"type": None, "context": None, "children_spec": []}
    keywords = {"type": "builtins.dict", "context": "[]", "children_spec": []}
    root["signature"] = {
        "inputs": [],
        "outputs": [],
        "in_spec": _Trusted(
            json.dumps([1, _tuple_of([_tuple_of([leaf] * len(inputs)), keywords])])
        ),
        "out_spec": _Trusted(json.dumps([1, _tuple_of([leaf] * outputs)])),
        "forward_arg_names": inputs,
    }
    for entry in module["module_call_graph"][1:]:
        entry["signature"] = None
    module["treespec_namedtuple_fields"] = {}
    return json.loads(keys) if isinstance(keys, str) and keys.startswith("[") else None


def _argument_name(spec: dict[str, Any]) -> str:
    """Of a tensor or a constant that the caller passes. Weights are inputs of the graph too."""
    if "user_input" in spec:
        (argument,) = spec["user_input"]["arg"].values()
        return str(argument.get("name") or argument["as_name"])
    return str(spec["constant_input"]["name"]) if "constant_input" in spec else ""


class _Trusted(str):
    """Text that we wrote."""


def _tuple_of(children: list[Any]) -> dict[str, Any]:
    return {"type": "builtins.tuple", "context": "null", "children_spec": children}


def _checked(value: Any, key: str = "") -> Any:
    """A part of a JSON document, without what could be run. `key` is the name that it has."""
    if isinstance(value, list):
        return [_checked(item, key) for item in value]
    if isinstance(value, dict):
        if key in ("device", "as_device"):
            return {"type": "cpu", "index": None}
        if key == "metadata":
            value = {name: text for name, text in value.items() if name == "nn_module_stack"}
        return {_checked(name): _checked(item, name) for name, item in value.items()}
    if isinstance(value, str) and not isinstance(value, _Trusted) and not _is_harmless(key, value):
        what = "the operator" if key in ("target", "as_operator") else "the text"
        raise NeutronKitError(
            f"it has {what} {value[:80]!r}, which PyTorch could run as code, so neutronkit does "
            "not load it. Export the model with standard operators and plain names."
        )
    return value


def _is_harmless(key: str, text: str) -> bool:
    if key == "expr_str":
        return _is_size_expression(ast.parse(text, mode="eval").body)
    if key in ("target", "as_operator"):
        return bool(_OPERATOR.fullmatch(text))
    is_text = key in ("as_string", "as_strings", "nn_module_stack")
    return bool((_TEXT if is_text else _NAME).fullmatch(text))


def _is_size_expression(node: ast.expr, in_word: bool = False) -> bool:
    """Such as Add(Symbol('s0', integer=True), Integer(-2))."""
    if isinstance(node, ast.Constant):
        return not isinstance(node.value, str) or (in_word and bool(_WORD.fullmatch(node.value)))
    if isinstance(node, ast.UnaryOp):
        return _is_size_expression(node.operand)
    if isinstance(node, ast.Name):
        return node.id in _SIZE_FUNCTIONS
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        return False
    arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
    takes_word = node.func.id in ("Symbol", "Float")
    return node.func.id in _SIZE_FUNCTIONS and all(
        _is_size_expression(a, takes_word) for a in arguments
    )
