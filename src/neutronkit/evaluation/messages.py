"""The wording of every finding and every remedy."""

from collections.abc import Mapping

from neutronkit.evaluation.results import Finding, Remedy, TaskResult

_WITHIN = "{drop}, within the bound of {bound:.3g}."
_BEYOND = "{drop}, beyond the bound of {bound:.3g}."
_TOO_FEW = " But {samples:,} samples are too few"
_OUTPUT = "output {subject!r} has {db:.1f} dB"
_MATCH = " of output {subject!r} match the float model's."

# Each kind's text, and its remedy. None means more precision, for which `advice` has several.
FINDINGS: dict[str, tuple[str, str | None]] = {
    "identical": ("the outputs are identical on all {samples:,} of the samples.", None),
    "too_few_samples": (
        "too few samples to tell: {samples}, where {fewest} is the least.",
        "more_samples",
    ),
    "nothing_found": (
        "the float model finds nothing in these samples, or gives one answer for all of them.",
        "check_data",
    ),
    "float_at_chance": (
        "the float model itself scores little above chance on these labels.",
        "check_labels",
    ),
    "float_is_constant": (
        "the float model gives one answer for almost everything, so these samples test nothing.",
        "check_preprocessing",
    ),
    "float_no_better_than_mean": (
        "the float model itself is no closer to these targets than their mean is.",
        "check_targets",
    ),
    "too_few_of_a_class": (
        "too few samples of one class to tell: {samples}, where {fewest} is the least.",
        "more_samples",
    ),
    "unclear_preprocessing": (
        "the model's preprocessing is not known, and the samples do not show it.",
        "name_preprocessing",
    ),
    "float_misses_targets": (
        "the float model's own sound is far from the clean recordings.",
        "check_targets",
    ),
    "too_few_words": (
        "too few words to tell: {words}, where {fewest} is the least.",
        "more_samples",
    ),
    "false_accepts": ("false accepts go from {before} to {after}, in {seconds:,} seconds.", None),
    "class_lost": (
        "of the {before:,} samples in which float finds {subject}, INT8 finds {after:,}.",
        None,
    ),
    "class_in_doubt": (
        "of the {before:,} samples in which float finds {subject}, INT8 finds {after:,}. They are "
        "too few to tell whether that is chance.",
        "more_samples",
    ),
    "sure_answers_changed": (
        "the answers that change are ones that float is sure of: by its own probabilities, top-1 "
        "falls by {loss:.1f}.",
        "give_labels",
    ),
    "answers_at_risk": (
        "{samples:,} samples are too few to rule out that answers change which float is sure of.",
        "more_samples",
    ),
    "blurred_vectors": (
        "the vectors' error is {share:.2f} times their spread over the samples.",
        None,
    ),
    "unconfirmed_head": (
        "the samples do not confirm how the outputs are read, and the metric relies on that.",
        "look_at_results",
    ),
    "target_lost": (
        "the error in {subject} goes from {before:.4g} to {after:.4g}, and the bound of its rise "
        "is {limit:.3g}.",
        None,
    ),
    "within_bound": (_WITHIN, None),
    "likely_within_bound": (
        "{drop}. The bound is {bound:.3g}, and {samples:,} samples are too few to prove that it "
        "holds: the true figure may lie anywhere in that interval.",
        "more_samples",
    ),
    "agrees_with_float": (
        _WITHIN + " That is agreement, not accuracy: without labels, a small loss can go unseen.",
        "give_labels",
    ),
    "uncertain_drop": (
        "{drop}. {samples:,} samples are too few to tell whether it is within {bound:.3g}.",
        "more_samples",
    ),
    "likely_beyond_bound": (_BEYOND + _TOO_FEW + " to be sure.", None),
    "beyond_bound": (_BEYOND, None),
    "ruined": ("{drop}.", None),
    "no_bound": ("{drop}, and nothing says how much is too much.", "give_bound"),
    "doubtful_agreement": (
        "{drop}. Some models lose accuracy with that much, and others none.",
        "give_labels",
    ),
    "boxes_lost": ("it finds {kept:,} of the float model's {boxes:,} boxes.", None),
    "boxes_added": ("it adds {added:,} boxes to the float model's {boxes:,}.", None),
    "matching_indices": ("{share:.1%} of the indices" + _MATCH, None),
    "matching_set": ("{share:.1%} of the rows" + _MATCH, None),
    "noisy_answers": ("output {subject!r} has only {db:.1f} dB.", None),
    "mostly_noise": (_OUTPUT + ": the error is over a quarter of the signal.", None),
    "collapsed_channels": (
        _OUTPUT + ", but {collapsed:,} of its channels collapse into noise.",
        None,
    ),
    "noisy_output": (_OUTPUT + ": the error is over a tenth of the signal.", None),
    "noisy_channel": (
        _OUTPUT + ", but a channel's error is {error:.2f} times its deviation.",
        None,
    ),
    "lost_variation": (
        _OUTPUT + ", but its error is about as large as what differs between samples.",
        "give_task",
    ),
    "little_variation": (
        _OUTPUT
        + ", but it differs so little between samples that a channel's error is {error:.2f} "
        "times its deviation.",
        "vary_samples",
    ),
    "fair_output": (_OUTPUT + ", which suits some tasks and not others.", "give_task"),
    "clean_output": (_OUTPUT + ", enough for any usual task, and no channel collapses.", None),
}

REMEDIES = {
    "vendor_compiler": "Compile it with NXP's SDK, for the real NPU.",
    "check_in_firmware": "Compare a few of your firmware's results with the INT8 model's.",
    "check_on_board": "Check it on the board, with `neutron-runner --board HOST --compare`.",
    "gate_on_metric": "Gate on {metric} with --max-drop, in place of --min-sqnr.",
    "give_bound": "Say how far your metric may fall, with `max_drop=`.",
    "more_samples": "To be sure, give --dataset about {times} times as many samples.",
    "give_task": "Judge it by its task: name one with --task, or give your own function as "
    "`metric=` in Python.",
    "vary_samples": "Give --dataset more varied samples, or name the task with --task.",
    "give_labels": "Give --dataset samples with labels, to measure the real drop.",
    "check_labels": "Check the preprocessing (--mean, --std, --color) and the order of the classes "
    "(--labels) against training.",
    "check_preprocessing": "Check the preprocessing (--mean, --std, --color) against training, and "
    "that the samples show every class.",
    "check_targets": "Check the preprocessing, and the targets' units and order, against training.",
    "look_at_results": "Look at `neutronkit predict --output`, or give samples with labels.",
    "check_data": "Check the image flags against training, and that the samples are typical.",
    "same_preprocessing": "Prepare the samples as they were for calibration: {seen} in them, and "
    "the model expects {low:.4g} to {high:.4g}.",
    "wider_calibration": "Calibrate on more samples, with the extreme ones: {share:.0%} of the "
    "error in {output!r} is from values beyond its calibrated range, {low:.3g} to {high:.3g}.",
    "cut_head": "Run `neutronkit build --task {task}`, which moves the decoding out of INT8.",
    "build": "Run `neutronkit build` on the float model, which searches for a more accurate form.",
    "allow_refine": "Build again without --no-refine.",
    "refine": "Quantize again with --refine.",
    "allow_float": "Build again without --no-mixed-precision.",
    "gate": "Quantize again with {gate}, which keeps the layers that lose most in float.",
    "free_ports": "Leave {flags} out, so that the search may choose float.",
    "more_time": "Allow more float layers, with --max-latency {ms:.3g} or more.",
    "retrain": "The search found no better form. Name float layers with --keep-float, or "
    "train with normalized inputs and with quantization in the loop.",
    "name_preprocessing": "Give the preprocessing that it was trained with, such as {subject}.",
}


def describe_finding(finding: Finding, task: TaskResult | None) -> str:
    words = {**finding.figures, "subject": finding.subject, "drop": task and describe_drop(task)}
    if task and task.is_ratio and "bound" in finding.figures:
        words["bound"] = task.float - finding.figures["bound"]
    return FINDINGS[finding.kind][0].format_map(words)


def describe_remedy(remedy: Remedy) -> str:
    return REMEDIES[remedy.kind].format_map(remedy.details)


def describe_changes(figures: Mapping[str, float]) -> str:
    """How two models' answers compare, from the figures of a metric's `change`."""
    if "boxes_kept" in figures:
        kept, lost, added = (figures[f"boxes_{what}"] for what in ("kept", "lost", "added"))
        return f"{kept:,} of float's {kept + lost:,} boxes kept, and {added:,} added"
    if "pixels_same_percent" in figures:
        return f"the same class as float on {figures['pixels_same_percent']:.1f}% of the pixels"
    if "cosine" in figures:
        return f"a mean cosine of {figures['cosine']:.4f} with float's embeddings"
    return ", ".join(f"{name.replace('_', ' ')} {figure:.4g}" for name, figure in figures.items())


def describe_drop(task: TaskResult) -> str:
    before, after = task.format(task.float), task.format(task.int8)
    if task.is_ratio:
        high, low = (task.format(task.float - end) for end in task.drop_interval)
        return f"{task.metric} is {after} dB (95% interval {low} to {high})"
    if not task.labelled and task.name != "custom":
        change = f"{task.metric} is {after}"
    elif before == after:
        change = f"{task.metric} stays at {after}"
    else:
        change = f"{task.metric} goes from {before} to {after}"
    low, high = map(task.format, task.drop_interval)
    word = "drop" if task.higher_is_better else "rise"
    return f"{change}: a {word} of {task.format(task.drop)} (95% interval {low} to {high})"
