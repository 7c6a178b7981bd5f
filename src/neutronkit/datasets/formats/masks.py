"""Photos with a mask image for each: in a folder beside theirs, or named like cat_mask.png."""

import re
from collections.abc import Sequence
from pathlib import Path

from neutronkit.datasets.file_types import IMAGES, contents, subfolder, walk, with_suffix
from neutronkit.datasets.formats.folders import folder_part, part_folders
from neutronkit.datasets.listing import Entry, Listing
from neutronkit.files import note_input
from neutronkit.wording import some

_PHOTO_FOLDERS = ("images", "image", "imgs", "img", "img_dir", "jpegimages", "photos")
_MASK_FOLDERS = (
    *("masks", "mask", "segmentationclass", "segmentations", "annotations", "ann_dir"),
    *("labels", "label", "gt", "ground_truth"),
)
_MASK_ENDING = re.compile(r"[_.-](mask|seg|segmentation|label|gt)$", re.IGNORECASE)


def is_in(folder: Path, photos: Sequence[Path]) -> bool:
    if homes := _homes(folder):
        return bool(with_suffix(walk(homes[1]), IMAGES)) and bool(_photos_and_masks(folder)[0])
    stems = {photo.stem for photo in photos}
    paired = [s for s in stems if _MASK_ENDING.search(s) and _MASK_ENDING.sub("", s) in stems]
    return 4 * len(paired) > len(stems)


def read_masks(folder: Path) -> Listing:
    listing = Listing()
    unpaired = []
    for place in part_folders(folder):
        photos, masks = _photos_and_masks(place)
        for key, photo in photos.items():
            named = map(folder_part, photo.relative_to(folder).parts[:-1])
            mask = masks.get(key) or masks.get(key + photo.suffix.lower())
            listing.entries.append(
                Entry([[photo]], mask=mask, part=next(filter(None, named), None))
            )
            if mask is None:
                unpaired.append(photo.name)
        for mask in masks.values():
            note_input(mask)
    if unpaired:
        listing.warnings.append(
            f"found no mask with the name of {some(unpaired)}. Those photos have no labels."
        )
    return listing


def _homes(folder: Path) -> tuple[Path, Path] | None:
    """The folder of the photos, and that of the masks."""
    photos, masks = subfolder(folder, *_PHOTO_FOLDERS), subfolder(folder, *_MASK_FOLDERS)
    if photos and masks:
        return photos, masks
    # `masks` may lie beside a folder of any name, or among the photos. But a class called
    # `with_masks` is told from `train_masks` only by its neighbour, `train_images`.
    files, subfolders = contents(folder)
    by_name = {path.name.lower(): path for path in subfolders}
    for name, path in by_name.items():
        if name.endswith("masks") and (photos := by_name.get(name[:-5] + "images")):
            return photos, path
    if (masks := by_name.pop("masks", None)) and len(by_name) < 2:
        photos = folder if with_suffix(files, IMAGES) else next(iter(by_name.values()), folder)
        return (photos, masks) if "mask" not in photos.name.lower() or photos == folder else None
    return None


def _photos_and_masks(folder: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    """Each by the name that a photo and its mask share."""

    def key(file: Path, home: Path) -> str:
        return file.relative_to(home).with_suffix("").as_posix().lower()

    if homes := _homes(folder):
        photo_home, mask_home = homes
        photos, masks = (with_suffix(walk(home), IMAGES) for home in homes)
        photos = [photo for photo in photos if not photo.is_relative_to(mask_home)]
    else:
        photo_home = mask_home = folder
        files = with_suffix(contents(folder)[0], IMAGES)
        files = files if is_in(folder, files) else []
        photos = [file for file in files if not _MASK_ENDING.search(file.stem)]
        masks = [file for file in files if _MASK_ENDING.search(file.stem)]
    by_key = {key(mask, mask_home): mask for mask in masks}
    shortened = {_MASK_ENDING.sub("", name): mask for name, mask in by_key.items()}
    return {key(photo, photo_home): photo for photo in photos}, shortened | by_key
