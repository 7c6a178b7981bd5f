"""How well `neutron-runner --board --compare` tells rounding from a fault, without a board.

    python benchmarks/board_check.py MODEL_int8.tflite... --dataset photos/ --std 255

XNNPACK and TFLite's optimized kernels play chips that only round differently: every alarm on them
is false. Then each layer with weights gets a fault, which counts as found if any sample fails.
"""

import argparse

import numpy as np

from neutronkit.datasets import Preprocessing, open_dataset
from neutronkit.graph import Builder, Quant, Tensor, kinds
from neutronkit.runtime.rounding import Rounding
from neutronkit.tflite import Session, read_model, write_model

SAMPLES_FOR_A_FAULT = 8


def with_fault(model, position, steps):
    """Every other channel of one operator's result is `steps` too high."""
    model = model.copy()
    builder, ops = Builder(model.main), model.main.ops
    op, y = ops[position], ops[position].output
    op.outputs = [Tensor("right", y.shape, y.dtype, y.quant)]
    error = builder.constant(steps * (np.arange(y.shape[-1]) % 2), y.dtype, Quant.of(y.quant.scale))
    builder.op("ADD", [op.output, error])
    ops[-1].outputs = [y]
    ops.insert(position + 1, ops.pop())
    return write_model(model)


def measure(path, args):
    model = read_model(path)
    data, rounding = write_model(model), Rounding(model)
    reference = Session(data)
    preprocessing = Preprocessing(mean=args.mean, std=args.std) if args.std else None
    dataset = open_dataset(args.dataset, reference.inputs, preprocessing).at_most(args.samples)
    cases = [(sample.arrays, reference.run(sample.arrays)) for sample in dataset]

    alarms, largest = 0, 0.0
    for chip in (Session(data, "builtin"), Session(data, "xnnpack")):
        for inputs, wanted in cases:
            actual = chip.run(inputs)
            alarms += bool(rounding.wrong_outputs(inputs, actual, wanted))
            largest = max(largest, *(each.largest for each in rounding.deviations(actual, wanted)))
    line = f"{path}: up to {largest:g} steps of rounding, {alarms} false alarms in {2 * len(cases)}"

    layers = [at for at, op in enumerate(model.main.ops) if op.kind in kinds.WEIGHTED]
    for steps in (8, 32):
        chips = (Session(with_fault(model, at, steps), "builtin") for at in layers)
        found = sum(
            any(rounding.wrong_outputs(x, chip.run(x), y) for x, y in cases[:SAMPLES_FOR_A_FAULT])
            for chip in chips
        )
        line += f"; faults of {steps} steps: {found} of {len(layers)} found"
    print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--mean", type=float, default=0)
    parser.add_argument("--std", type=float)
    parser.add_argument("--samples", type=int, default=100)
    args = parser.parse_args()
    for path in args.models:
        measure(path, args)


if __name__ == "__main__":
    main()
