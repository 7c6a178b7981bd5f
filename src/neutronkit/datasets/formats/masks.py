"""Photos with a mask image for each: in a folder beside theirs, or named like cat_mask.png."""

import re
from collections.abc import Sequence
from pathlib import Path

from neutronkit.datasets.file_types import IMAGES, contents, subfolder, walk, with_suffix
from neutronkit.datasets.formats.folders import folder_part, part_folders
from neutronkit.datasets.listing import Entry, Listing
from neutronkit.errors import NeutronKitError
from neutronkit.files import note_input
from neutronkit.wording import some

_PHOTO_FOLDERS = ("images", "image", "imgs", "img", "img_dir", "jpegimages", "photos")
_MASK_FOLDERS = (
    *("masks", "mask", "segmentationclass", "segmentations", "annotations", "ann_dir"),
    *("labels", "label", "gt", "ground_truth"),
)
_MASK_ENDING = re.compile(r"[_.-](mask|seg|segmentation|label|gt)$", re.IGNORECASE)


def is_in(folder: Path, photos: Sequence[Path]) -> bool:
    if (masks := subfolder(folder, *_MASK_FOLDERS)) and subfolder(folder, *_PHOTO_FOLDERS):
        return bool(with_suffix(walk(masks), IMAGES))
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
    if not listing.entries:
        raise NeutronKitError(f"{folder}: it has masks, but no photos in the folder beside them.")
    if unpaired:
        listing.warnings.append(
            f"found no mask with the name of {some(unpaired)}. Those photos have no labels."
        )
    return listing


def _photos_and_masks(folder: Path) -> tuple[dict[str, Path], dict[str, Path]]:
    """Each by the name that a photo and its mask share."""

    def key(file: Path, home: Path) -> str:
        return file.relative_to(home).with_suffix("").as_posix().lower()

    photo_home, mask_home = subfolder(folder, *_PHOTO_FOLDERS), subfolder(folder, *_MASK_FOLDERS)
    if photo_home and mask_home:
        photos, masks = (with_suffix(walk(home), IMAGES) for home in (photo_home, mask_home))
    else:
        photo_home = mask_home = folder
        files = with_suffix(contents(folder)[0], IMAGES)
        files = files if is_in(folder, files) else []
        photos = [file for file in files if not _MASK_ENDING.search(file.stem)]
        masks = [file for file in files if _MASK_ENDING.search(file.stem)]
    by_key = {key(mask, mask_home): mask for mask in masks}
    shortened = {_MASK_ENDING.sub("", name): mask for name, mask in by_key.items()}
    return {key(photo, photo_home): photo for photo in photos}, shortened | by_key
