"""What `predict --output` writes: photos and videos with the results drawn, and cleaned sound."""

import io
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from neutronkit import tasks
from neutronkit.api.loading import LoadedModel
from neutronkit.api.predict_inputs import Item
from neutronkit.files import Outputs, PathLike, Source, check_outputs, output_folder
from neutronkit.graph import Array
from neutronkit.tasks.app.outputs import Video
from neutronkit.tasks.portable.pipeline import Sample
from neutronkit.tasks.portable.prediction import output_names
from neutronkit.tasks.portable.recordings import Sound


class Saver:
    def __init__(
        self, paths: Mapping[Item, Path], model: LoadedModel, files: Outputs, scratch: Path
    ) -> None:
        self._paths, self._pipeline = paths, model.pipeline
        self._files, self._scratch = files, scratch
        self._videos: dict[Path, Video] = {}
        self.written: dict[Path, None] = {}

    def add(self, item: Item, sample: Sample) -> None:
        if (path := self._paths.get(item)) is None:
            return
        if isinstance(sample.result, Sound):
            self._files.write(path, sample.result.as_wav())
        elif self._pipeline.takes_pictures and sample.content is not None:
            picture = tasks.draw(sample.content, sample.result, self._pipeline.task.names)
            if not item.is_video:
                self._files.write(path, _encoded(picture, path.suffix))
            else:
                if path not in self._videos:
                    self._videos[path] = Video(self._scratch / path.name, sample.rate, picture)
                self._videos[path].write(picture)
        else:
            return
        self.written[path] = None

    def finish(self) -> None:
        for path, video in self._videos.items():
            video.close()
            with (self._scratch / path.name).open("rb") as finished:
                self._files.write(path, finished)


@contextmanager
def saving(
    output: PathLike | None, items: Sequence[Item], model: LoadedModel, models: Sequence[Source]
) -> Iterator[Saver]:
    """The files take their places together, if the block ends without an error."""
    still = ".png" if model.pipeline.takes_pictures else ".wav"
    suffixes = [".avi" if item.is_video else still for item in items]
    names = output_names([Path(item.name) for item in items], suffixes)
    with (
        nullcontext() if output is None else output_folder(output) as folder,
        Outputs() as files,
        tempfile.TemporaryDirectory() as scratch,
    ):
        paths = {item: folder / name for item, name in zip(items, names, strict=True) if folder}
        check_outputs(paths.values(), [*models, *(item.data for item in items)])
        saver = Saver(paths, model, files, Path(scratch))
        yield saver
        saver.finish()


def _encoded(pixels: Array, suffix: str) -> bytes:
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG" if suffix.lower() == ".png" else "JPEG", quality=92)
    return file.getvalue()
