"""Finding a hub model's files, and downloading those that are needed."""

import json
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from neutronkit.errors import NeutronKitError
from neutronkit.files import note_input
from neutronkit.progress import task
from neutronkit.wording import one_line

_SAFETENSORS = ("model.safetensors", "model.safetensors.index.json")
_ONNX_FILES = ("model.onnx", "onnx/model.onnx")
_SETTINGS = ["config.json", "preprocessor_config.json", "modules.json", "1_Pooling/config.json"]
_SETTINGS += ["tokenizer*.json", "special_tokens_map.json", "vocab.*", "merges.txt", "*.model"]
_CLASSIFIERS = ("ForImageClassification", "ForSequenceClassification")
_ENCODERS = ("Model", "ForMaskedLM", "ForPreTraining")
_SENTENCE_MODULES = ("Transformer", "Pooling", "Normalize")


def library(name: str) -> Any:
    try:
        with task(f"Loading {name}"):
            return import_module(name)
    except ImportError as error:
        raise NeutronKitError(
            f"it needs {error.name or name}. Install it with `pip install 'neutronkit[hub]'`."
        ) from None


def read_settings(path: Path) -> Any:
    note_input(path)
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError) as error:
        raise NeutronKitError(f"its {path.name} is damaged: {one_line(error)}.") from None


def exporter_of(folder: Path) -> str:
    """The library that builds the network from its config."""
    config = read_settings(folder / "config.json")
    return "timm" if "architecture" in config and "model_type" not in config else "transformers"


def head_of(folder: Path) -> str:
    """How the name of its Auto class in transformers ends. Other kinds of model are refused."""
    config = read_settings(folder / "config.json")
    (architecture, *_) = config.get("architectures") or ["Model"]
    if head := next((name for name in _CLASSIFIERS if architecture.endswith(name)), None):
        return head
    generates = "LMHead" in architecture or config.get("is_encoder_decoder")
    if generates or not architecture.endswith(_ENCODERS):
        raise NeutronKitError(
            f"it is a {architecture}, and only classifiers and embedders are exported for you. "
            "Export it to ONNX, as with optimum-cli. Text generation is out of scope."
        )
    for step in read_settings(folder / "modules.json"):
        if not step["type"].endswith(_SENTENCE_MODULES):
            raise NeutronKitError(f"its encoder is followed by {step['type']}. Export it to ONNX.")
    return ""


def find_weights(folder: Path, fetch: Callable[[list[str]], object] = list) -> Path:
    """Safetensors, which we export with static shapes, or else an ONNX file.

    `fetch` downloads the files that match some patterns into the folder.
    """
    try:
        head_of(folder)
        for name in ("torch", exporter_of(folder)):
            if find_spec(name) is None:
                library(name)
        fetch([*_SAFETENSORS, "model-*-of-*.safetensors"])
        if found := [folder / name for name in _SAFETENSORS if (folder / name).is_file()]:
            return found[0]
        refusal = NeutronKitError(
            "it has neither model.safetensors nor model.onnx. Other weights are pickles, which are "
            "never loaded: save it again with save_pretrained()."
        )
    except NeutronKitError as error:
        refusal = error
    for name in _ONNX_FILES:
        fetch([name])
        if (folder / name).is_file():
            return folder / name
    raise refusal


def download(name: str) -> Path:
    """The weights of OWNER/NAME or OWNER/NAME@REVISION, beside its settings in the hub's cache."""
    hub, (repository, _, revision) = library("huggingface_hub"), name.partition("@")
    utilities = library("huggingface_hub.utils")

    def fetch(patterns: list[str]) -> Path:
        try:
            with task(f"Downloading {repository}"), utilities.disable_progress_bars():
                found = hub.snapshot_download(
                    repository, revision=revision or None, allow_patterns=["config.json", *patterns]
                )
        except Exception as error:  # its errors and those of its HTTP client share no base
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise NeutronKitError(
                f"cannot download it: {cause}. Check the name and the connection. A private or "
                "gated model needs `hf auth login`."
            ) from error
        return Path(found)

    folder = fetch(_SETTINGS)
    revision = folder.name  # so that every file is of one commit
    return find_weights(folder, fetch)
