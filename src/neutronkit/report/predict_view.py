"""What `neutronkit predict` prints."""

from neutronkit.report.console import note, say, table, warn
from neutronkit.tasks.portable.prediction import heading
from neutronkit.tasks.predictions import PredictResult
from neutronkit.wording import counted


def show_predictions(result: PredictResult, *, every_object: bool) -> None:
    note(result.notes)
    for image, found in zip(result.images + result.samples, result.descriptions, strict=True):
        rows = [
            (entry["name"], f"{entry['score']:.2f}", *(f"{edge:.0f}" for edge in entry["box"]))
            for entry in image.get("detections", ())
        ]
        say(f"{heading(image)}: {found}")
        if rows and every_object:
            say(*table([("class", "score", "x1", "y1", "x2", "y2"), *rows], "<>>>>>"))
    if result.drawings:
        say(f"Wrote {counted(len(result.drawings), 'file')} to {result.drawings[0].parent}.")
    warn(result.warnings)
