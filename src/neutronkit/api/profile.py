"""neutronkit.profile"""

from functools import partial

from neutronkit.api.streaming import open_frames
from neutronkit.datasets import Data, Labels, Preprocessing, open_dataset, random_dataset
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.closed_loop import with_states
from neutronkit.files import PathLike, Source, check_outputs, protects_inputs, write_file
from neutronkit.graph.states import AskedStates, settle_states
from neutronkit.quantizer.calibrate.calibration import calibration_from
from neutronkit.quantizer.calibrate.profile_file import write_profile
from neutronkit.quantizer.calibrate.profiler import DEFAULT_BINS, MAX_BINS, profile_model
from neutronkit.quantizer.float_model import load_float_model
from neutronkit.quantizer.results import ProfileResult


@protects_inputs
def profile(
    model: Source,
    dataset: Data | None = None,
    *,
    output: PathLike | None = None,
    preprocessing: Preprocessing | None = None,
    labels: Labels | None = None,
    states: AskedStates = None,
    random_samples: int | None = None,
    random_min: float | None = None,
    random_max: float | None = None,
    histogram_bins: int = DEFAULT_BINS,
) -> ProfileResult:
    """Run a float TFLite model on samples, and record each tensor's range and histogram.

    Args:
        model: A path, or the file's bytes. FP16 and hybrid models count as float.
        dataset: A folder or file of samples, an array, arrays by input name, or an iterable.
        output: Where to write the CSV file.
        preprocessing: How images become samples.
        labels: Class names in the model's order, or a file of them.
        states: A streaming model's outputs that are fed back, by the name of their input. By
            default they are paired by name and shape. `dataset` then holds recordings.
        random_samples: Use this many samples of noise in place of a data set.
        random_min: The noise's least value, -1 by default.
        random_max: Its greatest, 1 by default.
        histogram_bins: Bins per tensor. With 0, only MinMax calibration can use the profile.
    """
    if (dataset is None) == (random_samples is None):
        raise NeutronKitError("profiling needs either a data set or a number of random samples.")
    if not 0 <= histogram_bins <= MAX_BINS:
        raise NeutronKitError(f"a histogram has 0 to {MAX_BINS:,} bins, not {histogram_bins:,}.")
    check_outputs([output], [model, dataset])
    source = load_float_model(model)
    state_notes = settle_states(source.model, states)
    if dataset is None:
        samples = random_dataset(source.graph.inputs, random_samples or 0, random_min, random_max)
    else:
        opener = partial(open_dataset, preprocessing=preprocessing, labels=labels)
        samples = open_frames(opener, dataset, source.model, named=bool(states)).for_calibration()
        samples = with_states(source.model, samples)
    taken = profile_model(source, samples, histogram_bins)
    calibration = calibration_from(source, [taken.profile])
    contents = write_profile(taken.profile)
    if output is not None:
        write_file(output, contents)
    return ProfileResult(
        contents,
        samples=taken.profile.samples or 0,
        tensors=len(taken.profile.rows),
        inputs=calibration.inputs,
        notes=(*source.notes, *state_notes, *samples.notes),
        warnings=(*samples.warnings, *taken.warnings, *calibration.warnings),
    )
