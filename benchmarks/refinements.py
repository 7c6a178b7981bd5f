"""What each refinement gains: the output's SQNR with all of them, less that without this one.

    python benchmarks/refinements.py CORPUS [--models NAME ...] [--splits 2]

Each split draws other samples to calibrate on, 200 at most, and the rest score. The figure is the
mean size of the samples' errors, which a few samples near a decision cannot settle.
"""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np
from quantize_fidelity import DATA, float_model, load_samples

import neutronkit
from neutronkit.datasets import open_dataset
from neutronkit.evaluation.judge import Judge
from neutronkit.graph import Model
from neutronkit.quantizer.search.refinements import REFINEMENTS
from neutronkit.tflite import read_model

# A SOFTMAX over 1,001 classes, once softened, rounds nearly all of them to 0.
MODELS = [name for name in DATA if not name.startswith("mobilenet")]


def softened(file: bytes) -> Model:
    """A less confident SOFTMAX shows the error in every sample."""
    model = read_model(file)
    for op in model.main.ops:
        if op.kind == "SOFTMAX":
            op.options["beta"] /= 3
    return model


def gains(model: bytes, samples: np.ndarray, seed: int) -> list[float]:
    """That of all the refinements together, and then of each."""
    order = np.random.default_rng(seed).permutation(len(samples))
    seen, unseen = np.split(samples[order], [min(len(samples) // 2, 200)])
    soft, profile = softened(model), neutronkit.profile(model, seen)
    judge = Judge(soft, open_dataset(unseen, soft.main.inputs))

    def refined(names: list[str]) -> tuple[float, list[str]]:
        with mock.patch.dict(REFINEMENTS, {name: REFINEMENTS[name] for name in names}, clear=True):
            result = neutronkit.quantize(model, profile, dataset=seen, refine=True)
        kept = [step.name for step in result.steps if step.kept]
        return judge.score(softened(result.model).main).typical, kept

    whole, kept = refined(list(REFINEMENTS))
    rest = {name: [other for other in REFINEMENTS if other != name] for name in kept}
    each = [whole - refined(rest[name])[0] if name in kept else 0.0 for name in REFINEMENTS]
    return [whole - refined([])[0], *each]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--models", nargs="+", choices=DATA, default=MODELS)
    parser.add_argument("--splits", type=int, default=2)
    args = parser.parse_args()
    print("| Model | All |", " | ".join(REFINEMENTS), "|")
    print("|---|--:|" + "--:|" * len(REFINEMENTS))
    for name in args.models:
        model = float_model(args.corpus, name)
        samples = load_samples(args.corpus, name, model)
        means = np.mean([gains(model, samples, seed) for seed in range(args.splits)], axis=0)
        print(f"| {name} |", " | ".join(f"{mean:+.1f}" for mean in means), "|", flush=True)


if __name__ == "__main__":
    main()
