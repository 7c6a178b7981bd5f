"""Building a hub model's network with timm or transformers."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neutronkit.converter.hub.files import head_of, library, read_settings
from neutronkit.errors import NeutronKitError
from neutronkit.files import note_input, sha256, write_file

_LOCAL = {"local_files_only": True, "trust_remote_code": False}


@dataclass(frozen=True)
class Network:
    module: Any
    example: dict[str, Any]
    """A tensor for each argument of its `forward`."""
    task: str
    names: tuple[str, ...] = ()


def timm_network(folder: Path, shape: Sequence[int] | None) -> Network:
    timm, torch = library("timm"), library("torch")
    module = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    pixels = torch.randn(*shape or (1, *module.pretrained_cfg["input_size"]))
    (argument, *_) = inspect.signature(module.forward).parameters
    return Network(module, {argument: pixels}, "classify" if module.num_classes else "embed")


def transformers_network(folder: Path, shape: Sequence[int] | None, tokens: int) -> Network:
    transformers, torch = library("transformers"), library("torch")
    settings = read_settings(folder / "config.json")
    if settings.get("model_type") not in transformers.CONFIG_MAPPING:
        raise NeutronKitError(
            f"transformers does not know its type, {settings.get('model_type')!r}, and a "
            "repository's own code is never run. Export it to ONNX yourself, if you trust it."
        )
    config = transformers.AutoConfig.from_pretrained(folder, **_LOCAL)
    head = head_of(folder)
    module, report = getattr(transformers, f"AutoModel{head}").from_pretrained(
        folder,
        use_safetensors=True,
        dtype=torch.float32,
        attn_implementation="eager",
        output_loading_info=True,
        **_LOCAL,
    )
    # The library would fill these with noise. An encoder's pooler is not used.
    if missing := sorted(key for key in report["missing_keys"] if head or "pooler" not in key):
        raise NeutronKitError(f"its weights lack {missing[0]!r}.")
    if module.main_input_name == "pixel_values":
        example = {"pixel_values": torch.randn(*shape or _picture_shape(config, folder))}
    elif module.main_input_name == "input_ids" and "vision_config" not in settings:
        example = _tokens(module, shape or (1, tokens))
    else:
        raise NeutronKitError("it takes neither one picture nor one text. Export it to ONNX.")
    labels = [config.id2label[at] for at in range(config.num_labels)] if head else []
    names = () if labels[:1] == ["LABEL_0"] else tuple(labels)
    return Network(_with_one_output(module.eval()), example, "classify" if head else "embed", names)


def _picture_shape(config: Any, folder: Path) -> tuple[int, ...]:
    settings = read_settings(folder / "preprocessor_config.json")
    size = settings.get("crop_size") if settings.get("do_center_crop", True) else None
    size = size or settings.get("size") or getattr(config, "image_size", 224)
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (size["height"], size["width"])
    return (
        1,
        getattr(config, "num_channels", 3),
        *((size, size) if isinstance(size, int) else size),
    )


def _tokens(module: Any, shape: Sequence[int]) -> dict[str, Any]:
    """The mask hides the last token, so that no tracer takes it for all ones."""
    torch = library("torch")
    ids = torch.arange(shape[0] * shape[1]).reshape(*shape) % (module.config.vocab_size - 4) + 4
    example = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    example["attention_mask"][:, -1] = 0
    return example


def _with_one_output(network: Any) -> Any:
    torch = library("torch")

    def first(outputs: Any) -> dict[str, Any]:
        name = next(iter(outputs.keys()))
        if outputs[name].ndim == 4:  # a convolutional encoder's map
            return {"pooler_output": outputs["pooler_output"].flatten(1)}
        return {name: outputs[name]}

    def on_pixels(self: Any, pixel_values: Any) -> Any:
        return first(self.model(pixel_values=pixel_values))

    def on_tokens(self: Any, input_ids: Any, attention_mask: Any) -> Any:
        return first(self.model(input_ids=input_ids, attention_mask=attention_mask))

    forward = on_pixels if network.main_input_name == "pixel_values" else on_tokens
    wrapper = type(type(network).__name__, (torch.nn.Module,), {"forward": forward})()
    wrapper.model = network
    return wrapper.eval()


def tokenizer_in(folder: Path) -> Path | None:
    """Older repositories hold only a vocabulary, from which the library makes a tokenizer.json."""
    if (ready := folder / "tokenizer.json").is_file():
        note_input(ready)
        return ready
    if not any(folder.glob("vocab.*")) and not any(folder.glob("*.model")):
        return None
    tokenizer = library("transformers").AutoTokenizer.from_pretrained(folder, **_LOCAL)
    text = tokenizer.backend_tokenizer.to_str()
    digest = sha256(text.encode())[:16]
    cache = library("huggingface_hub").cached_assets_path("neutronkit", "tokenizers", digest)
    write_file(cache / "tokenizer.json", text)
    note_input(cache / "tokenizer.json")
    return Path(cache, "tokenizer.json")
