"""Decoding image files to the values that they store."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from neutronkit.datasets.selection import spread
from neutronkit.errors import NeutronKitError
from neutronkit.files import cause_of, note_input
from neutronkit.graph import Array
from neutronkit.limits import MAX_IMAGE_PIXELS

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

Depth = Literal["8-bit", "integer", "float"]

MOST_FRAMES = 300
"""Of a video or an animation. Neighbouring frames are too alike to add anything."""

_EXIF_ORIENTATION, _TIFF_SUBFILE_TYPE = 0x0112, 254
_LAST_JPEG_MARKER = b"\xff\xd9"


@dataclass(frozen=True, slots=True)
class Picture:
    """A picture that is not decoded yet."""

    name: str
    path: Path | None
    size: tuple[int, int]
    """Its width and height."""
    depth: Depth
    read: Callable[[], Array]
    """Gives [height, width, channels]: grey or RGB."""
    white: int | None = None
    """The value of white, where the file states it, as a deep PGM file does."""


class Unreadable(NeutronKitError):
    """One file is damaged. Among many others it is skipped."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}. Remove or replace it.")
        self.path, self.reason = path, reason


def open_image(path: Path) -> list[Picture]:
    """One picture, or the pages of a TIFF, or the frames of an animation."""
    note_input(path)
    try:
        with _opened(path) as image:
            pages = _pages(image)
            pictures = []
            for page in pages:
                image.seek(page)
                name = f"{path}[{page}]" if len(pages) > 1 else str(path)
                pictures.append(_picture(image, name, path, page, keep_palette=False))
            _check_whole(image, path)
            return pictures
    except Unreadable:
        if picture := _colour_tiff(path):
            return [picture]
        raise


def open_mask(path: Path) -> Picture:
    """A palette image gives its indices, and not its colours."""
    note_input(path)
    with _opened(path) as image:
        return _picture(image, str(path), path, 0, keep_palette=True)


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile]:
    from PIL import Image, UnidentifiedImageError

    warnings.filterwarnings("ignore", module=r"PIL\.")
    try:
        # Given a path, Pillow maps a raw TIFF into memory, and garbles one that must be turned.
        with path.open("rb") as file, Image.open(file) as image:
            yield image
    except UnidentifiedImageError:
        raise Unreadable(path, "this is not an image of a supported kind") from None
    except (
        *(OSError, ValueError, SyntaxError, EOFError, TypeError, IndexError, RuntimeError),
        Image.DecompressionBombError,
    ) as error:
        raise Unreadable(path, f"cannot read the image: {cause_of(error).rstrip('.')}") from error


def _pages(image: ImageFile) -> list[int]:
    count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)  # MPO adds a preview
    if image.format != "TIFF":
        return spread(count, MOST_FRAMES)

    def is_thumbnail(page: int) -> bool:
        image.seek(page)
        return bool(image.getexif().get(_TIFF_SUBFILE_TYPE, 0) & 1)

    return [page for page in range(count) if not is_thumbnail(page)] or [0]


def _picture(image: ImageFile, name: str, path: Path, page: int, keep_palette: bool) -> Picture:
    from PIL import Image

    if image.width * image.height > MAX_IMAGE_PIXELS:
        raise ValueError(f"it has more than the limit of {MAX_IMAGE_PIXELS:,} pixels")
    # Pillow turns a TIFF itself. For a PNG, its own getexif would decode the whole file.
    exif = {} if image.format == "TIFF" else Image.Image.getexif(image)
    orientation = exif.get(_EXIF_ORIENTATION, 1)
    orientation = orientation if orientation in range(1, 9) else 1
    size = (image.height, image.width) if orientation > 4 else image.size
    is_deep = image.mode.startswith("I") or _is_deep_colour(image)
    depth: Depth = "float" if image.mode == "F" else "integer" if is_deep else "8-bit"
    read = partial(_decode, path, page, orientation, keep_palette)
    return Picture(name, path, size, depth, read, _stated_white(image))


def _check_whole(image: ImageFile, path: Path) -> None:
    """Find a truncated file now, without decoding the usual kinds."""
    if image.format == "PNG" and not getattr(image, "is_animated", False):
        image.verify()
        return
    if image.format in ("JPEG", "MPO"):
        with path.open("rb") as file:
            file.seek(-len(_LAST_JPEG_MARKER), 2)
            if file.read() == _LAST_JPEG_MARKER:
                return
        image.draft("L", (1, 1))
    image.load()


def _decode(path: Path, page: int, orientation: int, keep_palette: bool) -> Array:
    with _opened(path) as image:
        image.seek(page)
        if _is_deep_colour(image):
            pixels = _deep_colour(image, path, page)
        elif white := _stated_white(image):
            pixels = np.rint(np.asarray(image) * (white / 65535))  # undo Pillow's stretch
        elif image.mode[0] in "IF" or image.mode in ("L", "RGB"):
            pixels = np.asarray(image)
        elif keep_palette and image.mode in ("P", "1"):
            pixels = np.asarray(image, np.uint8) if image.mode == "P" else np.asarray(image) * 255
        else:
            pixels = np.asarray(image.convert("RGB"))
    return _upright(np.atleast_3d(pixels), orientation)


def _stated_white(image: ImageFile) -> int | None:
    if image.mode == "I" and image.tile and image.tile[0].codec_name.startswith("ppm"):
        return int(image.tile[0].args[-1])  # type: ignore[index]
    return None


def _upright(pixels: Array, orientation: int) -> Array:
    if orientation > 4:
        pixels = pixels.transpose(1, 0, 2)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::down, ::across]


def _raw_mode(image: ImageFile) -> str:
    arguments = image.tile[0].args if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _is_deep_colour(image: ImageFile) -> bool:
    bands, _, storage = _raw_mode(image).partition(";")
    return bands in ("RGB", "RGBA", "RGBX") and storage in ("16B", "16L", "16N")


def _deep_colour(image: ImageFile, path: Path, page: int) -> Array:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low."""
    raw_mode = _raw_mode(image)
    is_big_endian = raw_mode.endswith("B") or (raw_mode.endswith("N") and sys.byteorder == "big")
    swapped = raw_mode[:-1] + ("L" if is_big_endian else "B")
    with _opened(path) as again:
        again.seek(page)
        again.tile = [
            tile._replace(
                args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped
            )
            for tile in again.tile
        ]
        low = np.asarray(again)
    return np.asarray(np.asarray(image).astype(np.uint16) << 8 | low)[..., :3]


def _colour_tiff(path: Path) -> Picture | None:
    """Pillow has no mode for colour in floats or 32-bit integers."""
    if path.suffix.lower() not in (".tif", ".tiff"):
        return None
    import tifffile

    def read() -> Array:
        pixels = tifffile.imread(path, key=0)
        return np.asarray(np.moveaxis(pixels, 0, -1) if is_planar else pixels)[..., :3]

    try:
        with tifffile.TiffFile(path) as file:
            axes, shape, pages = file.pages.first.axes, file.pages.first.shape, len(file.pages)
        is_planar = axes == "SYX"
        if axes not in ("YXS", "SYX") or pages > 1 or np.prod(shape) > 4 * MAX_IMAGE_PIXELS:
            return None
        pixels = np.atleast_3d(read())
    except Exception:  # whatever its codecs raise, Pillow's reason stands
        return None
    depth: Depth = "float" if pixels.dtype.kind == "f" else "integer"
    size = (pixels.shape[1], pixels.shape[0])
    is_colour = pixels.size > 0 and pixels.shape[2:] == (3,)
    return Picture(str(path), path, size, depth, read) if is_colour else None
