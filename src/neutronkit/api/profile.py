"""neutronkit.profile"""

from neutronkit.api.preparation import prepare
from neutronkit.api.shared_options import takes
from neutronkit.api.step_options import ProfileOptions
from neutronkit.datasets import random_dataset
from neutronkit.errors import NeutronKitError
from neutronkit.evaluation.closed_loop import with_states
from neutronkit.files import check_outputs, protects_inputs, write_file
from neutronkit.graph.states import settle_states
from neutronkit.progress import task
from neutronkit.quantizer.calibrate.calibration import calibration_from
from neutronkit.quantizer.calibrate.profile_file import write_profile
from neutronkit.quantizer.calibrate.profiler import DEFAULT_BINS, MAX_BINS, profile_model
from neutronkit.quantizer.float_model import load_float_model
from neutronkit.quantizer.results import ProfileResult


@task("Profiling")
@protects_inputs
@takes(ProfileOptions)
def profile(options: ProfileOptions) -> ProfileResult:
    """Run a float TFLite model on samples, and record each tensor's range and histogram."""
    model, dataset, output = options.model, options.dataset, options.output
    bins = DEFAULT_BINS if options.histogram_bins is None else options.histogram_bins
    if (dataset is None) == (options.random_samples is None):
        raise NeutronKitError("profiling needs either a data set or a number of random samples.")
    if bins > MAX_BINS:
        raise NeutronKitError(f"a histogram has 0 to {MAX_BINS:,} bins, not {bins:,}.")
    check_outputs([output], [model, dataset])
    source = load_float_model(model)
    notes = settle_states(source.model, options.states)
    job = prepare(source.model, dataset, options)
    if job.samples is None:
        count, low, high = options.random_samples or 0, options.random_min, options.random_max
        samples = random_dataset(source.graph.inputs, count, low, high)
    else:
        samples = with_states(source.model, job.samples.for_calibration())
    taken = profile_model(source, samples, bins)
    calibration = calibration_from(source, [taken.profile])
    contents = write_profile(taken.profile)
    if output is not None:
        write_file(output, contents)
    return ProfileResult(
        contents,
        samples=taken.profile.samples or 0,
        tensors=len(taken.profile.rows),
        inputs=calibration.inputs,
        notes=(*source.notes, *notes, *job.notes, *samples.notes),
        warnings=(*samples.warnings, *taken.warnings, *calibration.warnings),
    )
