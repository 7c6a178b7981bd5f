"""Every option of a build."""

from __future__ import annotations

import os
import re
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from neutronkit.api.recipe_file import is_recipe, read_recipe
from neutronkit.api.shared_options import (
    DATASET_HELP,
    GATES,
    QUANTIZING,
    ChipOptions,
    QuantizingOptions,
)
from neutronkit.errors import NeutronKitError
from neutronkit.model_kind import HUB_PREFIX, is_hub_model
from neutronkit.options import number, one_of, option, percentage, size, whole_number

if TYPE_CHECKING:
    from neutronkit.api.pytorch import PyTorchModel
    from neutronkit.board.ssh import Board
    from neutronkit.datasets import Data
    from neutronkit.files import PathLike, Source

_ONWARD = "going on to the chip"


@dataclass(frozen=True)
class Recipe(QuantizingOptions, ChipOptions):
    model: Source | PyTorchModel = option(
        None,
        "ONNX, QDQ ONNX, Keras, SavedModel, frozen .pb, .pt2, float or quantized TFLite, "
        "hf:OWNER/NAME, a hub model's folder, or a recipe.toml",
        path=True,
        words=re.compile(f"{HUB_PREFIX}.*"),
    )
    dataset: Data | None = option(None, DATASET_HELP, metavar="DATA", path=True)
    _: KW_ONLY
    example_inputs: object = option(None, "for a PyTorch module, as for `convert`")
    output: PathLike | None = option(
        None,
        "the build's folder (for the command, default: the model's name with _build, here)",
        flags=("-o", "--output"),
        metavar="DIR",
        path=True,
    )
    decoder: PathLike | None = option(
        None,
        "your own decoding of the outputs, which the metric, predict and the app then use",
        metavar="FILE.py",
        path=True,
    )
    cache: bool = option(True, "reuse the stages of earlier builds, from the user's cache folder")
    camera_input: bool = option(False, "make the model take uint8 RGB pixels")

    calibration_samples: int = option(
        200, "the most that calibrate", whole_number(1), metavar="N", group=QUANTIZING
    )
    refine: bool = option(True, "fit the INT8 model to the samples", group=QUANTIZING)
    mixed_precision: bool = option(
        True,
        "make a few layers float if the model needs it, within the latency budget",
        group=QUANTIZING,
    )
    min_offload: float | None = option(
        None,
        "the least share of operators that NXP's compiler puts on the NPU",
        percentage,
        metavar="PERCENT",
        group=GATES,
    )
    max_ram: int | str | None = option(
        None,
        "for an MCU's firmware, such as 256K (default: the target's SRAM)",
        size,
        metavar="SIZE",
        group=GATES,
    )
    max_flash: int | str | None = option(
        None,
        "for an MCU's model and tables (default: the target's flash)",
        size,
        metavar="SIZE",
        group=GATES,
    )

    vendor_compiler: PathLike | None = option(
        None,
        "auto, or the folder, program or Python of NXP's SDK",
        metavar="PATH",
        path=True,
        words=re.compile("auto"),
        group=_ONWARD,
    )
    vendor_flags: str | None = option(
        None,
        "passed on to it, as in --vendor-flags=--use-sequencer",
        str,
        metavar="WORDS",
        group=_ONWARD,
    )
    vendor_timeout: float = option(
        1800, "its time limit", number(0), metavar="SECONDS", group=_ONWARD
    )
    optimization_level: str = option(
        "OFast", "of our own compiler", one_of("OFast", "OOpt"), group=_ONWARD
    )
    board: str | Board | None = option(
        None, "where to copy and time the model: NXP's if there is one, or else ours"
    )
    runtime: PathLike | None = option(
        None,
        "our libraries, built for the board, to copy there too",
        metavar="DIR",
        path=True,
        group=_ONWARD,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.camera_input and self.input_type not in (None, "UINT8"):
            raise NeutronKitError("--camera-input makes the input UINT8. Leave --input-type out.")
        if self.vendor_flags and self.vendor_compiler is None:
            raise NeutronKitError("--vendor-flags are for NXP's compiler. Add --vendor-compiler.")
        if self.runtime is not None and self.board is None:
            raise NeutronKitError("--runtime is for a board. Add --board HOST.")

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> Self:
        """If the model is a recipe's file, the other arguments override what that says."""
        if is_recipe(model := arguments.get("model")):
            arguments = read_recipe(cls, Path(str(model)), arguments)
        return cls(**arguments)

    @property
    def stem(self) -> str:
        """What the build's files are named after."""
        if not isinstance(self.model, str | os.PathLike):
            return "model"
        if (name := os.fspath(self.model)).startswith(HUB_PREFIX):
            return name.removeprefix(HUB_PREFIX).partition("@")[0].rstrip("/").rpartition("/")[2]
        path = Path(os.path.abspath(name))
        return path.name if is_hub_model(path) else path.stem
