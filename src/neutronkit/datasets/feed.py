"""Bringing arrays, pictures and sounds to the shape and type of one input."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from neutronkit.datasets.annotations import Photo
from neutronkit.datasets.array_shapes import Stacking, stacking_of_pictures, stacking_of_values
from neutronkit.datasets.image_input import Geometry, Normalization, image_format
from neutronkit.datasets.input_types import as_input, as_input_type
from neutronkit.datasets.items import Opened
from neutronkit.datasets.listing import Listing
from neutronkit.datasets.media.array_files import NamedArray
from neutronkit.datasets.media.audio import Sound
from neutronkit.datasets.media.images import Depth, Picture, Unreadable
from neutronkit.datasets.media.spool import Spool
from neutronkit.datasets.pixel_scale import Extent, PixelScale, pixel_scale
from neutronkit.datasets.selection import spread
from neutronkit.datasets.sound_feed import SoundFeed
from neutronkit.datasets.values import Value, Values
from neutronkit.errors import NeutronKitError
from neutronkit.frontends.base import Input
from neutronkit.frontends.image import ImageFormat
from neutronkit.graph import Array, Tensor

_SAMPLES_SEEN = 32


class Feed:
    """Makes the values for one input, and notes what it had to do to them."""

    def __init__(self, tensor: Tensor, listing: Listing, items: Sequence[Opened]) -> None:
        """`items` is all that will be fed. What their values mean is decided for all at once."""
        how = listing.how
        self._tensor, self._how, self._is_only_input = tensor, how, len(listing.inputs) == 1
        self._geometry = Geometry.of(tensor.shape, how.layout)
        self._arrays = [item for item in items if isinstance(item, NamedArray)]
        self._pictures = [picture for item in items if isinstance(item, list) for picture in item]
        self._sounds = SoundFeed(tensor, listing, [x for x in items if isinstance(x, Sound)])
        self._scales: dict[Depth, PixelScale] = {"8-bit": PixelScale()}
        self._real_input = Input(tensor.name, tensor.shape, np.dtype(np.float32))
        self._cache = Spool()
        self.notes: dict[str, None] = {}  # an ordered set
        self.warnings: list[str] = []
        self.is_preprocessed = False

    def values(self, item: Opened, has_label: bool) -> Values:
        if isinstance(item, Unreadable):
            return Values(1, lambda _: item)
        if isinstance(item, Sound):
            return self._sounds.values(item, has_label)
        if isinstance(item, NamedArray):
            return self._array(item)
        source = item[0].path
        recording = str(source.parent if source and len(item) == 1 else source)
        is_video = source is not None and len(item) > 1 and source.suffix.lower()[:4] != ".tif"

        def value(index: int) -> Value:
            picture = self._picture(item[index], self._file_scale(item[index].depth), recording)
            return replace(picture, is_frame=True) if is_video else picture

        return Values(len(item), value)

    def _typed(self, read: Callable[[], Array], name: str) -> Callable[[], Array]:
        tensor = self._tensor
        return lambda: as_input_type(read(), tensor, name)

    @cached_property
    def _images(self) -> ImageFormat:
        images = image_format(self._tensor.shape, self._how, self._tensor.name)
        self.notes[f"image preprocessing: {images}."] = None
        self.is_preprocessed = True
        return images

    def _picture(self, picture: Picture, scale: PixelScale, recording: str) -> Value:
        images = self._images

        def pixels() -> Array:
            return scale.pixels(picture.read(), picture.name)

        def fit() -> Array:
            return images.fit(pixels())

        fitted = self._cache.cached(fit) if picture.path else fit
        place = images.place(picture.size)
        photo = Photo(
            picture.path,
            *picture.size,
            images.size,
            place.scale,
            place.offset,
            lambda: _for_display(pixels()),
        )
        read = self._typed(lambda: self._values_of(fitted()), picture.name)
        return Value(picture.name, read, recording, photo)

    def _values_of(self, fitted: Array) -> Array:
        """Bytes become quantized values through a table, which is much faster than rounding."""
        by_table = fitted.dtype == np.uint8 and self._tensor.is_quantized
        return self._images.values(fitted, as_input(self._tensor) if by_table else self._real_input)

    def _file_scale(self, depth: Depth) -> PixelScale:
        if depth not in self._scales:
            alike = [picture for picture in self._pictures if picture.depth == depth]
            seen = Extent.of(alike[index].read() for index in spread(len(alike), _SAMPLES_SEEN))
            white = alike[0].white
            if white and max(np.max(self._how.std), np.max(self._how.mean)) <= 255:
                self._scales[depth] = PixelScale(256 / (white + 1), white)
            else:
                self._scales[depth] = self._scale(seen, depth == "float", alike[0].name)
        return self._scales[depth]

    def _scale(self, seen: Extent, is_float: bool, name: str) -> PixelScale:
        scale = pixel_scale(seen, is_float, self._how, name)
        self.notes[f"the stored values range from {seen}, and {scale.meaning}."] = None
        if scale.factor == 1 and seen.high > 510 and 1 < np.max(self._how.std) <= 255:
            self.warnings.append(
                f"{name}: the pictures' values reach {seen.high:g}, and --std "
                f"{np.max(self._how.std):g} looks meant for 8-bit pixels. It applies to the "
                "stored values."
            )
        return scale

    def _array(self, array: NamedArray) -> Values:
        """An array holds one sample, a stack of them, or a stack of recordings."""
        if array.dtype.kind not in "biuf":
            held = (
                "pickled objects, which are never loaded" if array.dtype.hasobject else array.dtype
            )
            raise NeutronKitError(f"{array.name}: it holds {held}. Save an array of numbers.")
        scale = self._array_scale
        if scale and self._geometry:
            stacking = stacking_of_pictures(array.shape, self._geometry, len(self._arrays) == 1)
        else:
            stacking = stacking_of_values(array.shape, self._tensor.shape)
        if stacking is None:
            may_be_pixels = self._geometry and not scale and array.dtype == np.uint8
            hint = " For uint8 images, give --mean or --std." if may_be_pixels else ""
            raise NeutronKitError(
                f"{array.name}: its shape is {list(array.shape)}, but input {self._tensor.name!r} "
                f"takes {list(self._tensor.shape)}, or a stack of such samples.{hint}"
            )
        self._note_stacking(array, stacking)
        counts = array.shape[: stacking.depth]
        length = counts[1] if len(counts) == 2 and counts[1] > 1 else 0

        def value(index: int) -> Value:
            name, recording = array.name, str(Path(array.name).parent)
            if counts:
                at = array.positions[index] if array.positions else index
                name, recording = f"{name}[{at}]", f"{name}[{length and index // length}]"

            item = partial(array.item, index, len(counts))
            stored = self._cache.cached(item) if array.is_sequential else item

            def read() -> Array:
                return stacking.arrange(stored())

            if scale and self._geometry:
                height, width, _ = stacking.shape
                picture = Picture(name, None, (width, height), "8-bit", read)
                return replace(self._picture(picture, scale, recording), is_frame=length > 0)
            real = self._normalized(read, scale, name) if scale else read
            return Value(name, self._typed(real, name), recording, is_frame=length > 0)

        return Values(math.prod(counts), value, length)

    def _note_stacking(self, array: NamedArray, stacking: Stacking) -> None:
        name = self._tensor.name
        if stacking.transposed:
            self.notes[f"samples for {name!r} are transposed from {stacking.transposed}."] = None
        if stacking.depth == 2 and min(array.shape[:2]) > 1:
            self.notes[f"the first two axes of the array for {name!r} count samples."] = None
        is_bare = array.dtype == np.uint8 and not self._array_scale and self._tensor.is_float
        if is_bare and self._geometry:
            note = f"uint8 samples for {name!r} are taken as they are. For 0 to 1, give --std 255."
            self.notes[note] = None

    @cached_property
    def _array_scale(self) -> PixelScale | None:
        """How the arrays become pixels, or None if they are the input's values already."""
        are_bytes = all(array.dtype == np.uint8 for array in self._arrays)
        are_asked_for = bool(self._how.image_flags)
        if not (are_asked_for or (are_bytes and self._how.is_stated and self._geometry)):
            return None
        if are_bytes and self._is_only_input:
            return PixelScale()
        seen = Extent.of(_some_values(self._arrays))
        if not self._is_only_input:  # the flags are not meant for a mask or a state beside photos
            is_colour = self._geometry is not None and self._geometry.channels == 3
            is_bright = seen.high > 2 and not seen.is_signed
            if not (self._geometry and is_bright and (seen.is_whole or is_colour)):
                return None
        if seen.is_signed:
            raise NeutronKitError(
                f"{self._arrays[0].name}: its values range from {seen}, so they are not pixels, "
                f"and {self._how.image_flags} cannot apply. If the samples are prepared already, "
                "leave the image flags out."
            )
        is_float = any(array.dtype.kind == "f" for array in self._arrays)
        return PixelScale() if are_bytes else self._scale(seen, is_float, self._arrays[0].name)

    def _normalized(
        self, read: Callable[[], Array], scale: PixelScale, name: str
    ) -> Callable[[], Array]:
        normalization = self._normalization
        return lambda: normalization.apply(scale.pixels(read(), name))

    @cached_property
    def _normalization(self) -> Normalization:
        """For an input that is not shaped like a picture, such as a flattened one."""
        tensor = self._tensor
        if self._how.image_options - {"mean", "std"}:
            raise NeutronKitError(
                f"input {tensor.name!r} of shape {list(tensor.shape)} is not an image with 1 or 3 "
                f"channels, so of {self._how.image_flags} only --mean and --std can apply."
            )
        normalization = Normalization(
            self._how, tensor.shape[-1] if tensor.rank else 1, tensor.name
        )
        self.notes[f"preprocessing: each value p becomes {normalization}."] = None
        self.is_preprocessed = True
        return normalization


def _some_values(arrays: Sequence[NamedArray]) -> Iterator[Array]:
    numeric = [array for array in arrays if array.dtype.kind in "biuf"]
    chosen = [numeric[index] for index in spread(len(numeric), _SAMPLES_SEEN)]
    for array in chosen:
        if math.prod(array.shape) <= 1 << 20:
            yield array.read()
        else:
            rows = spread(array.shape[0], max(3, _SAMPLES_SEEN // len(chosen)))
            yield from (array.item(row, 1) for row in rows)


def _for_display(pixels: Array) -> Array:
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0)
        pixels = np.clip(pixels * (255 / max(255, pixels.max())), 0, 255).astype(np.uint8)
    return np.array(np.broadcast_to(pixels, (*pixels.shape[:2], 3)), order="C")
