"""The options that decide what a build makes. Its record keeps them."""

from dataclasses import dataclass

from neutronkit.api.gates import check_min_offload, check_min_sqnr
from neutronkit.datasets import Preprocessing
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.gates import check_max_drop
from neutronkit.targets import Target


@dataclass(frozen=True, kw_only=True)
class Settings:
    target: Target
    preprocessing: Preprocessing
    task: str | None
    decode: str | None
    camera_input: bool
    calibration_samples: int
    refine: bool
    rewrite_transformers: bool
    mixed_precision: bool
    input_type: str | None
    output_type: str | None
    keep_float: tuple[str, ...]
    optimization_level: str
    sdk_version: str | None
    has_vendor_compiler: bool
    min_offload: float | None
    min_sqnr: float | None
    max_drop: float | None

    def __post_init__(self) -> None:
        check_min_offload(self.min_offload)
        check_min_sqnr(self.min_sqnr)
        check_max_drop(self.max_drop)
        if self.calibration_samples < 1:
            raise NeutronKitError("calibration needs at least one sample.")
        if self.mixed_precision and self.max_drop is None and self.min_sqnr is None:
            raise NeutronKitError(
                "--mixed-precision needs a bound to meet. Add --max-drop or --min-sqnr."
            )
        if self.camera_input and (self.input_type or "UINT8").upper() != "UINT8":
            raise NeutronKitError("--camera-input makes the input UINT8. Leave --input-type out.")

    @property
    def names_task(self) -> bool:
        return self.task not in (None, "none")

    @property
    def cuts_decoding(self) -> bool:
        return self.names_task if self.decode is None else self.decode == "host"

    @property
    def float_only_flags(self) -> list[str]:
        """The flags that were given, and that need a float model to start from."""
        given = {
            "--min-sqnr": self.min_sqnr is not None,
            "--max-drop": self.max_drop is not None,
            "--mixed-precision": self.mixed_precision,
            "--input-type": self.input_type,
            "--output-type": self.output_type,
            "--keep-float": self.keep_float,
        }
        return [flag for flag, is_given in given.items() if is_given]
