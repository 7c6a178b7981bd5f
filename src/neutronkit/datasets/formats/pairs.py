"""Files whose target is another file of the same name: a mask, a depth map or a clean copy.

The two are told apart by a word, in the name of a folder (`images` and `masks`, `valid_LR` and
`valid_HR`) or of the file (`cat.jpg` and `cat_mask.png`).
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from neutronkit.datasets.file_types import ARRAYS, AUDIO, IMAGES, walk, with_suffix
from neutronkit.datasets.formats.folders import part_of
from neutronkit.datasets.listing import Entry, Listing
from neutronkit.files import note_input
from neutronkit.wording import some

_PHOTOS = {"images", "image", "imgs", "img", "jpegimages", "photos", "rgb", "input", "inputs"}
_SOURCES = {
    *_PHOTOS,
    *("lr", "low", "lq", "bicubic", "x2", "x3", "x4", "x8", "colors"),
    *("noisy", "mix", "blur", "degraded"),
}
_TRUTHS = {"gt", "ground", "truth", "groundtruth", "label", "labels"}
_MASKS = {
    *_TRUTHS,
    *("masks", "mask", "seg", "segmentation", "segmentations", "segmentationclass"),
    *("annotations", "ann"),
}
_SIGNALS = {
    *_TRUTHS,
    *("depth", "depths", "hr", "high", "hq", "clean", "sharp", "target", "targets", "original"),
}
_WORD = re.compile(r"x[2348]\b|[^\W\d_]+|\d+")


def paired_entries(folder: Path, listing: Listing) -> list[Entry]:
    """None at all, unless the folder has this layout."""
    files = walk(folder) if _names_a_target(folder) else []
    if listing.target == "class" and (found := _pairs(folder, with_suffix(files, IMAGES), _MASKS)):
        entries = [Entry([[file]], mask=mask, part=part_of(file, folder)) for file, mask in found]
    elif listing.target == "signal" or (listing.target == "class" and not listing.class_count):
        # Even where nothing asks for the targets, they must not be taken for samples.
        files = with_suffix(files, (*IMAGES, *AUDIO, *ARRAYS))
        found = _pairs(folder, files, _SIGNALS, is_expected=listing.target == "signal")
        entries = [Entry([[file]], label, part=part_of(file, folder)) for file, label in found]
    else:
        return []
    for _, partner in found:
        if partner:
            note_input(partner)
    if unpaired := [file.name for file, partner in found if not partner]:
        listing.warnings.append(
            f"found no target with the name of {some(unpaired)}. Those samples have no labels."
        )
    return listing.thinned(entries)


def _names_a_target(folder: Path) -> bool:
    """A quick look, which spares a large folder of classes the search for pairs."""
    for path, folders, files in os.walk(folder, followlinks=True):
        if (_MASKS | _SIGNALS).intersection(_WORD.findall(" ".join(folders + files).lower())):
            return True
        if len(Path(path).parts) > len(folder.parts) + 3:
            folders.clear()
    return False


def _pairs(
    folder: Path, files: list[Path], target_words: Collection[str], is_expected: bool = False
) -> list[tuple[Path, Path | None]]:
    """Each sample's file, and that of its target."""
    depth = len(folder.parts)
    paths = ("/".join((*file.parts[depth:-1], file.stem)).lower() for file in files)
    words = {file: _WORD.findall(path) for file, path in zip(files, paths, strict=True)}
    targets = {file: None for file in files if any(word in target_words for word in words[file])}
    sources = [file for file in files if file not in targets] if targets else []
    source_words = _PHOTOS if target_words is _MASKS else _SOURCES
    named = [file for file in sources if source_words.intersection(words[file])]
    if not (named or is_expected):  # `mask` and `face` may be classes, each with a 1.jpg
        marked = (f for f in targets if "masks" in words[f] or words[f][-1] in target_words)
        targets = dict.fromkeys(marked)

    def keys(file: Path) -> list[tuple[str, ...]]:
        """The words of its whole path, and of its name. A mask may be called `cat.jpg.png`."""
        spellings = words[file], ["", *_WORD.findall(file.stem.lower())]
        neutral = ([w for w in x if w not in _SOURCES and w not in target_words] for x in spellings)
        return [tuple(word for word in key if f".{word}" not in IMAGES) for key in neutral]

    by_key = defaultdict(list)
    for file in targets:
        for key in keys(file):
            by_key[key].append(file)
    pairs = [
        (file, next((by_key[key][0] for key in keys(file) if len(by_key[key]) == 1), None))
        for file in (named if 2 * len(named) >= len(targets) else sources)
    ]
    paired = len({partner for _, partner in pairs if partner})
    return pairs if 2 * paired > min(len(pairs), len(targets)) > 0 else []
