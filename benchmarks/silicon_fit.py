"""Fit the cycle model to latencies that others measured on silicon, and say how well it predicts.

    python benchmarks/silicon_fit.py CORPUS

For imx95, each network is compiled once, and its ticks are priced again for each choice of
constants. So after changing a target file to the fitted constants, run this again until they
settle. For the MCUs, whose times include operators on the CPU, the forecast itself is fitted.
"""

import argparse
import itertools
import statistics
from dataclasses import dataclass, replace
from pathlib import Path

import networks
import numpy as np

import neutronkit
from neutronkit.datasets import random_dataset
from neutronkit.targets import load_target
from neutronkit.targets.forecast import forecast
from neutronkit.tflite import read_model


@dataclass(frozen=True)
class Measurement:
    network: str
    ms: float
    source: str
    less: str = ""
    """The network whose measured time has been taken off, to cancel a CPU part that both share."""
    fitted: bool = True
    """False if the time includes a CPU part of unknown length, and so is only an upper limit."""


VP, DY = "dorta/var-demos", "duydev294/IMX95_benchmark"
KF, RS = "kylefoxaustin/imx95-device-skills", "EdgeFirstAI/tflite-rs"
AC = "nxp-appcodehub/dm-mcxn947-npu-vs-tensorflm-benchmark"
EX = "nxp-mcuxpresso/mcuxsdk-examples"

MEASUREMENTS = {
    "imx95": [
        Measurement("MobileNetV1", 1.40, VP),
        Measurement("MobileNetV1", 1.2, DY),
        Measurement("MobileNetV2", 3.17, "Toradex community, topic 29531"),
        Measurement("SSDLite-MobileNetV2", 3.72, VP),
        Measurement("Palm detector", 4.469, VP),
        Measurement("hand_recrop", 1.068, VP),
        Measurement("SCRFD-500M", 3.665, DY),
        Measurement("YOLOv8n-pose", 13.14, DY),
        Measurement("YOLOv8s", 52.3 - 32.08, KF, less="YOLOv8n"),
        Measurement("YOLOv8m", 101.5 - 32.08, KF, less="YOLOv8n"),
        Measurement("YOLOv8l", 182.5 - 32.08, KF, less="YOLOv8n"),
        Measurement("YOLOv8x", 305.8 - 32.08, KF, less="YOLOv8n"),
        Measurement("YOLOv8n", 32.08, KF, fitted=False),
        Measurement("YOLOv8n", 46.2, RS, fitted=False),
        Measurement("YOLOv8n-seg", 49.9, RS, fitted=False),
        Measurement("YOLOv8s-seg", 73, "EdgeFirstAI/documentation", fitted=False),
    ],
    "mcxn94x": [
        Measurement("Autoencoder", 0.816, AC),
        Measurement("Autoencoder", 0.797, "NXP/eiq-model-zoo"),
        Measurement("DS-CNN", 3.650, AC),
        Measurement("ResNet-8", 6.399, AC),
        Measurement("MobileNetV1 0.25", 6.568, AC),
        Measurement("CifarNet", 7.13, "a user's log"),
    ],
    "imxrt700": [
        Measurement("DS-CNN-S", 0.576, EX),
        Measurement("CifarNet", 1.027, EX),
        Measurement("MobileNetV1 0.25, 128", 2.759, EX),
        Measurement("MobileNetV1", 53.4, f"{EX}, with the weights in flash"),
    ],
}

# The constants that are fitted, with the ranges that are searched.
RANGES = {"mac_efficiency": (0.1, 1), "layer_overhead_cycles": (100, 50_000)}
MORE_RANGES = {"imxrt700": {"cycles_per_result": (0.01, 10)}}


def build(network, corpus):
    files = {
        "MobileNetV2": "mobilenet_v2_1.0_224_int8",
        "Autoencoder": "ad01_int8",
        "DS-CNN": "kws_int8",
        "ResNet-8": "resnet8_int8",
        "MobileNetV1 0.25": "vww_int8",
    }
    if network in files:
        return corpus / "tflite" / f"{files[network]}.tflite"
    pairs = {
        "CifarNet": "cifarnet",
        "DS-CNN-S": "ds_cnn_s",
        "MobileNetV1 0.25, 128": "mobilenet_v1_025",
    }
    if network in pairs:
        return corpus / "vendor-pairs" / f"{pairs[network]}.tflite"
    if network == "hand_recrop":
        model = corpus / "tflite" / "hand_recrop_float.tflite"
        samples = random_dataset(read_model(model).main.inputs, 2, 0, 1, 0)
        return neutronkit.quantize(model, neutronkit.profile(model, samples)).model
    if network.startswith("YOLOv8"):
        task = {"": "detect", "-pose": "pose", "-seg": "segment"}[network[7:]]
        return networks.yolo_v8(network[6], task)
    return {
        "MobileNetV1": networks.mobilenet_v1,
        "SSDLite-MobileNetV2": networks.ssdlite_mobilenet_v2,
        "Palm detector": networks.palm_detector,
        "SCRFD-500M": networks.scrfd_500m,
    }[network]()


class Priced:
    """A compiled network, whose time can be worked out for other constants."""

    def __init__(self, model, target):
        result = neutronkit.compile(model, target=target)
        assert not result.cpu_operators, result.cpu_operators
        (part,) = result._stages.extraction.parts
        ticks = part.schedule.ticks
        layers = np.array([tick.layer for tick in ticks])
        compute = np.array([tick.compute_cycles for tick in ticks])
        launches = np.flatnonzero(compute)
        self.target = target
        self.dma = np.array([tick.dma_cycles for tick in ticks])
        self.launching = (compute > 0) * target.job_overhead_cycles
        self.starts_layer = np.zeros(len(ticks))
        self.starts_layer[launches[np.unique(layers[launches], return_index=True)[1]]] = 1
        overhead = self.launching + self.starts_layer * target.layer_overhead_cycles
        self.at_peak = (compute - overhead) * target.mac_efficiency

    def ms(self, mac_efficiency, layer_overhead_cycles):
        overhead = self.launching + self.starts_layer * layer_overhead_cycles
        cycles = np.maximum(self.at_peak / mac_efficiency + overhead, self.dma).sum()
        return self.target.milliseconds(cycles) + self.target.handover_us / 1000


class Forecasted:
    """A network's forecast, which is linear in the cycles and in 1 / the efficiency."""

    def __init__(self, model, target):
        graph = read_model(model).main
        ideal = replace(target, mac_efficiency=1, layer_overhead_cycles=0, cycles_per_result=0)
        self.least = forecast(graph, ideal).total_ms
        changes = {"mac_efficiency": 0.5, "layer_overhead_cycles": 1, "cycles_per_result": 1}
        self.slopes = [
            forecast(graph, replace(ideal, **{key: value})).total_ms - self.least
            for key, value in changes.items()
        ]

    def ms(self, mac_efficiency, layer_overhead_cycles, cycles_per_result=0):
        terms = 1 / mac_efficiency - 1, layer_overhead_cycles, cycles_per_result
        return self.least + np.dot(self.slopes, terms)


def predict(priced, measurement, constants):
    less = priced[measurement.less].ms(**constants) if measurement.less else 0
    return priced[measurement.network].ms(**constants) - less


def fit(priced, measurements, ranges):
    """Least squares on the logarithm of the times, by a grid that closes in on the best point."""

    def loss(point):
        constants = dict(zip(ranges, point, strict=True))
        return sum(np.log(predict(priced, each, constants) / each.ms) ** 2 for each in measurements)

    limits = list(ranges.values())
    windows = limits
    for _ in range(10):
        best = min(itertools.product(*(np.geomspace(*window, 7) for window in windows)), key=loss)
        reaches = [(high / low) ** (1 / 4) for low, high in windows]
        windows = [
            (max(low, value / reach), min(high, value * reach))
            for value, reach, (low, high) in zip(best, reaches, limits, strict=True)
        ]
    return dict(zip(ranges, best, strict=True))


def report(name, corpus):
    target, measurements = load_target(name), MEASUREMENTS[name]
    names = dict.fromkeys(each.network for each in measurements)
    price = Forecasted if target.is_mcu else Priced
    priced = {network: price(build(network, corpus), target) for network in names}
    usable = [each for each in measurements if each.fitted]
    ranges = RANGES | MORE_RANGES.get(name, {})
    shipped = {key: getattr(target, key) for key in ranges}

    print(f"\n| {name} | Measured, ms | Estimate, ms | Left out, ms | Error | Reported in |")
    print("|---|--:|--:|--:|--:|---|")
    errors = {}
    for each in measurements:
        label = each.network + (f" less {each.less}" if each.less else "")
        cells = f"at most {each.ms:.3g}", f"{predict(priced, each, shipped):.3g}", "", ""
        if each.fitted:
            others = [other for other in usable if other.network != each.network]
            blind = predict(priced, each, fit(priced, others, ranges))
            errors[each] = abs(blind / each.ms - 1)
            cells = f"{each.ms:.3g}", cells[1], f"{blind:.3g}", f"{blind / each.ms - 1:+.0%}"
        print(f"| {label} | {' | '.join(cells)} | {each.source} |")
    direct = [error for each, error in errors.items() if not each.less]
    print(
        f"\nLeave-one-out error on the {len(direct)} direct measurements: "
        f"median {statistics.median(direct):.0%}, worst {max(direct):.0%}."
    )
    if len(direct) < len(errors):
        print(f"With the differences, the median is {statistics.median(errors.values()):.0%}.")
    for key, value in fit(priced, usable, ranges).items():
        print(f"{key}: fitted {value:.3g}, in the target file {shipped[key]:g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--target", choices=list(MEASUREMENTS), action="append")
    args = parser.parse_args()
    for name in args.target or MEASUREMENTS:
        report(name, args.corpus)


if __name__ == "__main__":
    main()
