"""Run the model in an NNStreamer pipeline, as NXP's demos do, and decode what comes out.

python3 nnstreamer.py camera
python3 nnstreamer.py clip.mp4 --json found.json
"""

from __future__ import annotations

import argparse
import importlib
import os
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from neutronkit.frontends.image import ImageFormat
from neutronkit.tasks.app import camera, outputs
from neutronkit.tasks.app import nnstreamer_elements as elements
from neutronkit.tasks.app.errors import Unusable, run_program
from neutronkit.tasks.app.flags import common_flags
from neutronkit.tasks.app.inference import MODEL, Network
from neutronkit.tasks.app.loading import load
from neutronkit.tasks.portable.detector import Thresholds
from neutronkit.tasks.portable.fields import Tensors
from neutronkit.tasks.portable.pipeline import Sample
from neutronkit.tasks.portable.prediction import heading, json_entry

FOLDER = Path(__file__).resolve().parent
_MOST_OUTPUTS = 16  # a GStreamer buffer has room for so many, and NNStreamer packs any further ones


def run(args: argparse.Namespace) -> None:
    os.environ["NEUTRON_ENABLE_ZERO_COPY"] = "0"  # NNStreamer brings buffers of its own
    delegate = None if args.cpu else os.path.abspath(args.delegate)
    pipeline, runs_on = load(FOLDER, delegate, Thresholds.asked(args.confidence, args.iou))
    image, network = pipeline.task.front_end, pipeline.network
    assert isinstance(image, ImageFormat) and isinstance(network, Network)
    if len(network.outputs) > _MOST_OUTPUTS:
        raise Unusable(f"this model has more than {_MOST_OUTPUTS} outputs. Use app.py.")
    start, size, is_live = find_source(args.input)
    queue = "queue max-size-buffers=1" + " leaky=downstream" * is_live
    steps = [
        start,
        *elements.fitting(image, image.place(size)),
        queue,
        *elements.scaling(image, network.inputs[0]),
        queue,
        elements.inference(
            network.delegated or FOLDER / MODEL, delegate if network.delegated else None
        ),
    ]
    print(f"Running on {runs_on}\nPipeline: {' ! '.join(steps)}")
    frame = np.broadcast_to(np.uint8(0), (size[1], size[0], 3))  # decoding needs only its size
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if json_file := args.json and outputs.JsonFile(args.json, True, FOLDER, [args.input]):
            stack.callback(json_file.close)
        results = stack.enter_context(closing(pulled(" ! ".join(steps), is_live)))
        for number, result in enumerate(islice(results, args.frames)):
            sample = Sample(frame, args.input, {"frame": number})
            sample.outputs = tensors_of(result.get_buffer(), network)
            pipeline.decode(sample)
            title = heading({"file": sample.file, **sample.position})
            print(f"{title}: {sample.result.describe(pipeline.task.names)}", flush=True)
            if json_file:
                json_file.write(json_entry(sample, pipeline))


def tensors_of(buffer: Any, network: Network) -> Tensors:
    """The buffer has a memory for each output, in the order of the model's file."""
    memories = [buffer.peek_memory(at) for at in range(buffer.n_memory())]
    starts = np.cumsum([0, *(memory.size for memory in memories)])
    data = buffer.extract_dup(0, buffer.get_size())
    arrays = [
        np.frombuffer(data[starts[at] : starts[at + 1]], port.dtype).reshape(port.shape)
        for at, port in zip(network.output_positions, network.outputs, strict=True)
    ]
    return Tensors(arrays, [port.quant for port in network.outputs])


def find_source(source: str) -> tuple[str, tuple[int, int], bool]:
    """The beginning of a pipeline that gives frames, their size, and whether they are live."""
    if camera.is_camera(source):
        starts, is_live = camera.pipelines(source), camera.is_live(source)
    elif os.path.isfile(source) or "://" in source:
        is_live = not os.path.isfile(source)
        address = source if is_live else Path(source).resolve().as_uri()
        starts = [f'uridecodebin uri="{address}"']
    else:
        raise Unusable(f"{source}: no such file or camera.")
    cause = "it is empty"
    for start in starts:
        try:
            with closing(pulled(f"{start} ! videoconvert ! video/x-raw", is_live)) as frames:
                for frame in frames:
                    caps = frame.get_caps().get_structure(0)
                    return start, (caps.get_value("width"), caps.get_value("height")), is_live
        except Unusable as error:
            cause = str(error) if start == starts[0] else cause
    raise Unusable(f"{source}: there is no picture from it: {cause}")


def pulled(description: str, is_live: bool) -> Generator[Any, None, None]:
    """What comes out at the end of a pipeline."""
    gst, glib = _gstreamer()
    try:
        pipeline = gst.parse_launch(f"{description} ! {camera.sink(is_live)} name=results")
    except glib.Error as error:
        raise Unusable(f"GStreamer: {error.message}") from error
    sink, bus = pipeline.get_by_name("results"), pipeline.get_bus()
    try:
        has_started = pipeline.set_state(gst.State.PLAYING) != gst.StateChangeReturn.FAILURE
        while True:
            if sample := sink.emit("try-pull-sample", gst.SECOND // 10):
                yield sample
            elif failure := bus.pop_filtered(gst.MessageType.ERROR):
                raise Unusable(f"{failure.src.get_name()}: {failure.parse_error()[0].message}")
            elif not has_started:
                raise Unusable("the pipeline does not start.")
            elif sink.get_property("eos"):
                return
    finally:
        pipeline.set_state(gst.State.NULL)


def _gstreamer() -> tuple[Any, Any]:
    try:
        importlib.import_module("gi").require_version("Gst", "1.0")
    except (ImportError, ValueError) as error:
        raise Unusable("GStreamer's Python bindings are missing. app.py needs none.") from error
    gst, glib = (importlib.import_module(f"gi.repository.{name}") for name in ("Gst", "GLib"))
    gst.init(None)
    return gst, glib


if __name__ == "__main__":
    parser = common_flags(__doc__)
    parser.add_argument("input", metavar="INPUT", help="a video, `camera` or a pipeline's start")
    run_program(lambda: run(parser.parse_args()))
