"""What a build's stages depend on, for the cache."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace

from neutronkit import cache, tasks
from neutronkit.api.preparation import Prepared
from neutronkit.api.recipe import Recipe
from neutronkit.api.stages.vendor_and_board import Destination
from neutronkit.datasets import Dataset, Sample
from neutronkit.options import values_of
from neutronkit.progress import track
from neutronkit.tflite import write_model

# Any other option counts, so that a new one cannot be forgotten.
_OF_NO_EFFECT = (
    *("model", "dataset", "example_inputs", "labels", "target"),  # their contents count
    *("output", "cache", "board", "runtime", "vendor_compiler", "vendor_flags", "vendor_timeout"),
    "sdk_version",  # the one that was chosen counts
    *("min_offload", "max_ram", "max_flash"),
    *("max_drop", "min_sqnr"),  # a stage that reads these names them itself
)


def for_this_job(job: Prepared, recipe: Recipe, to: Destination) -> AbstractContextManager[None]:
    """The context of every stage after the model and its samples are prepared."""
    if recipe.metric is not None or recipe.decoder:
        return cache.caching(False)  # the user's own code may depend on anything

    def parts() -> Iterator[object]:
        yield {name: x for name, x in values_of(recipe).items() if name not in _OF_NO_EFFECT}
        yield to.target, to.sdk.version, type(job.metric).__name__
        yield job.metric and job.metric.outputs_read
        yield write_model(job.model)
        if job.reference_task is not job.task:
            yield write_model(tasks.attach(job.reference, job.reference_task))
        yield job.samples and _contents(job.samples)

    return cache.depending_on(parts, shared=(job.metric, job.task, job.reference_task))


def _contents(samples: Dataset) -> Iterator[object]:
    yield (replace(origin, undecoded=None) for origin in samples.origins)
    yield samples.notes, samples.warnings, samples.class_names, samples.states
    yield samples.preprocessing
    digests = samples.undecoded().summaries(lambda sample: cache.fingerprint(_parts(sample)))
    yield track(digests, "Reading samples", len(samples))


def _parts(sample: Sample) -> Iterator[object]:
    photo, objects = sample.photo, sample.objects
    yield replace(sample, photo=None, objects=None, mask=None, signal=None)
    yield photo and (photo.width, photo.height, photo.scale, photo.offset)
    if objects is not None:
        yield replace(objects, masks=None), (draw() for draw in objects.masks or ())
    yield [lazy and lazy.read() for lazy in (sample.mask, sample.signal)]
