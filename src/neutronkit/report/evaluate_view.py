"""What `neutronkit evaluate` prints."""

from collections.abc import Sequence

from neutronkit.evaluation.results import EvaluateResult, LayerLoss, OutputError
from neutronkit.evaluation.sqnr import IDENTICAL
from neutronkit.report.console import note, say, table, warn
from neutronkit.wording import counted

_LAYERS_SHOWN = 10


def show_evaluation(result: EvaluateResult, *, every_layer: bool = False) -> None:
    note(result.notes)
    say(f"Compared on {counted(result.samples, 'sample')}:", *_outputs(result.outputs))
    if result.accuracy is not None:
        say(f"Accuracy: {result.accuracy:.1%}; the reference has {result.reference_accuracy:.1%}.")
    if result.layers and result.sqnr_db < IDENTICAL:
        shown = result.layers if every_layer else result.layers[:_LAYERS_SHOWN]
        say("Layers that cause the loss, on the samples with the largest error:", *_layers(shown))
    warn(result.warnings)


def _outputs(outputs: Sequence[OutputError]) -> list[str]:
    rows = [
        (o.name, _decibels(o.sqnr_db), f"{o.max_error:.3g}", _percent(o.top1_agreement))
        for o in outputs
    ]
    return table([("output", "SQNR", "largest error", "top-1 agreement"), *rows], "<>>>")


def _layers(layers: Sequence[LayerLoss]) -> list[str]:
    rows = [
        (_percent(x.share), _decibels(x.own_sqnr_db), _decibels(x.sqnr_db), x.type, x.name)
        for x in layers
    ]
    return table([("share of noise", "own SQNR", "SQNR so far", "type", "layer"), *rows], ">>>")


def _decibels(sqnr: float) -> str:
    return "identical" if sqnr >= IDENTICAL else f"{sqnr:.1f} dB"


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
