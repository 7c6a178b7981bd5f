"""Opening samples for `run` and `serialize`, which feed a model without decoding its outputs."""

from collections.abc import Sequence

from neutronkit.datasets import Data, Dataset, Labels, Preprocessing, open_dataset
from neutronkit.graph import Model, Tensor


def open_as_built(
    data: Data,
    model: Model,
    inputs: Sequence[Tensor],
    given: Preprocessing | None,
    labels: Labels | None = None,
) -> Dataset:
    """Photos, sound and text are prepared as the model's metadata says, unless `given` differs."""
    how, front_end = given or Preprocessing(), None
    if any(name.startswith("neutronkit_") for name in model.metadata):  # else spare the import
        from neutronkit.tasks import read_task

        if stored := read_task(model):
            front_end = stored.front_end
            if stored.preprocessing:
                how = how.filled_from(stored.preprocessing, is_stated=False)
    return open_dataset(data, inputs, how, labels=labels, front_end=front_end)
