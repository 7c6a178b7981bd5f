"""Our compiler beside Vela, and our delegate beside XNNPACK, on the corpus's INT8 models.

python benchmarks/costs/peers.py CORPUS [VELA]
"""

import statistics
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).absolute().parents[1]))

from compile_time import beside_vela
from tables import table

COMPILED = ("vww_int8", "mobilenet_v2_1.0_224_int8", "deeplabv3_mnv2_dm05_uint8")


def comparison(heading: str, pairs: dict[str, tuple[float, float]]) -> str:
    rows = [[name, f"{a:.3g}", f"{b:.3g}", f"{a / b:.2f}"] for name, (a, b) in pairs.items()]
    mean = statistics.geometric_mean(a / b for a, b in pairs.values())
    return table(f"Model | {heading} | Ratio", [*rows, ["Geometric mean", "", "", f"{mean:.2f}"]])


def compilers(folder: Path, vela: Path) -> str:
    costs = {name: beside_vela(folder / f"{name}.tflite", vela, 3) for name in COMPILED}
    pairs = {name: tuple(seconds for seconds, _ in both.values()) for name, both in costs.items()}
    return comparison("Our compiler, CPU s | Vela", pairs)


def delegates(folder: Path) -> str:
    from runtime_speed import MODELS, beside_xnnpack  # late, so that the compilers' parent is small

    pairs = {name: beside_xnnpack(folder / f"{name}.tflite") for name in MODELS}
    return comparison("Our delegate, ms | XNNPACK", pairs)


if __name__ == "__main__":
    models = Path(sys.argv[1], "tflite")
    print(compilers(models, Path(sys.argv[2])) if sys.argv[2:] else "Vela was not given.")
    print(f"\n{delegates(models)}")
