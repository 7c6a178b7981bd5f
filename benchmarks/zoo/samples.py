"""The zoo's data sets. Each has a part `build`, and a part `heldout` that no build sees."""

import csv
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import coco_photos
import numpy as np
import onnxruntime
import soundfile
import soxr
from PIL import Image, ImageDraw, ImageFilter, ImageFont

RATE = 16000
COCO = "coco_mini", "tiny_coco"
EXPRESSIONS = ("anger", "disgust", "fear", "happiness", "sadness", "surprise", "neutral")

MAKERS: dict[str, tuple[Callable[..., None], tuple[str, ...]]] = {}
"""Each data set's function, and the downloads that it takes after the folder to fill."""


def made_from(*downloads: str) -> Callable:
    def register(maker: Callable[..., None]) -> Callable[..., None]:
        MAKERS[maker.__name__] = maker, downloads
        return maker

    return register


def parts(items: Sequence, build: int, heldout: int) -> Iterator[tuple[str, object]]:
    order = np.random.default_rng(0).permutation(len(items))[: build + heldout]
    for at, index in enumerate(order):
        yield "build" if at < build else "heldout", items[index]


def placed(folder: Path, *names: object) -> Path:
    path = folder.joinpath(*map(str, names))
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def save_arrays(folder: Path, build: int, **arrays: np.ndarray) -> None:
    for part, rows in (("build", slice(build)), ("heldout", slice(build, None))):
        np.savez(placed(folder, f"{part}.npz"), **{key: all[rows] for key, all in arrays.items()})


@made_from("imagenet")
def imagenet(folder: Path, source: Path) -> None:
    files = sorted(source.iterdir())
    for part, file in parts(files, 250, 750):
        shutil.copy(file, placed(folder, part, file.name[:9], file.name))
    classes = "\n".join(file.name[:9] for file in files)
    (folder / "classes.txt").write_text(classes)
    (folder / "with_background.txt").write_text(f"background\n{classes}")


@made_from("imagenet")
def photos(folder: Path, source: Path, build: int = 128, heldout: int = 200) -> None:
    """Large enough that each is its own label in super-resolution."""
    files = [file for file in sorted(source.iterdir()) if min(Image.open(file).size) >= 224]
    for part, file in parts(files, build, heldout):
        shutil.copy(file, placed(folder, part, file.name))


@made_from("imagenet")
def few_photos(folder: Path, source: Path) -> None:
    photos(folder, source, 32, 24)


@made_from("cifar10")
def cifar10(folder: Path, source: Path) -> None:
    classes = sorted(source.iterdir())
    for part, file in parts(sorted(source.glob("*/*")), 250, 750):
        label = f"{classes.index(file.parent)}_{file.parent.name}"
        shutil.copy(file, placed(folder, part, label, file.name))


@made_from("mnist_5k.csv.gz")
def mnist(folder: Path, source: Path) -> None:
    rows = np.loadtxt(source, np.uint8, delimiter=",")
    for at, (part, row) in enumerate(parts(rows, 250, 1000)):
        Image.fromarray(row[:-1].reshape(28, 28)).save(placed(folder, part, row[-1], f"{at}.png"))


@made_from(*COCO)
def coco(folder: Path, *sources: Path) -> None:
    photos, categories = coco_photos.read(sources, "instances")
    chosen = {"build": [], "heldout": []}
    for part, photo in parts(photos, 64, 192):
        shutil.copy(photo.file, placed(folder, part, photo.file.name))
        chosen[part].append(photo)
    for part, own in chosen.items():
        coco_photos.write(folder / part / "instances.json", own, categories)


@made_from(*COCO)
def wake_words(folder: Path, *sources: Path) -> None:
    """As Visual Wake Words has it, class 1 shows a person whose box fills 0.5% of the photo."""
    for part, photo in parts(coco_photos.read(sources, "person_keypoints")[0], 100, 158):
        least = 0.005 * photo.entry["width"] * photo.entry["height"]
        has_person = any(x["bbox"][2] * x["bbox"][3] > least for x in photo.annotations)
        shutil.copy(photo.file, placed(folder, part, int(has_person), photo.file.name))


@made_from(*COCO)
def poses(folder: Path, *sources: Path) -> None:
    """A crop around each person. No photo is in both parts."""
    photos, categories = coco_photos.read(sources, "person_keypoints")
    crops = {"build": [], "heldout": []}
    for part, photo in parts(photos, 100, 158):
        for person, frame in coco_photos.framed_people(photo, 3 / 4):
            file = placed(folder, part, f"{person['id']}.jpg")
            crop = Image.open(photo.file).convert("RGB").crop(frame)
            crop.save(file, quality=95)
            entry = {
                "id": person["id"],
                "file_name": file.name,
                "width": crop.width,
                "height": crop.height,
            }
            crops[part].append(
                coco_photos.Photo(file, entry, [coco_photos.in_frame(person, frame)])
            )
    for part, own in crops.items():
        coco_photos.write(folder / part / "person_keypoints.json", own, categories)


@made_from(*COCO)
def silhouettes(folder: Path, *sources: Path) -> None:
    """A wide crop around each person, with a mask of all the people in it."""
    for part, photo in parts(coco_photos.read(sources, "person_keypoints")[0], 100, 158):
        whole, mask = Image.open(photo.file).convert("RGB"), coco_photos.silhouettes(photo)
        for person, frame in coco_photos.framed_people(photo, 16 / 9):
            inside = np.clip(frame, 0, whole.size * 2).tolist()
            whole.crop(inside).save(
                placed(folder, part, "images", f"{person['id']}.jpg"), quality=95
            )
            mask.crop(inside).save(placed(folder, part, "masks", f"{person['id']}.png"))


def portraits(source: Path) -> list[Path]:
    return sorted(source.glob("images/*.jpg"))


@made_from("faces")
def faces(folder: Path, source: Path) -> None:
    for part, file in parts(portraits(source), 160, 300):
        shutil.copy(file, placed(folder, part, file.name))


@made_from("faces")
def eyes(folder: Path, source: Path) -> None:
    """The portraits are aligned, so one square holds an eye in nearly all."""
    for part, file in parts(portraits(source), 160, 300):
        photo = Image.open(file).resize((350, 350))
        photo.crop((45, 45, 175, 175)).save(placed(folder, part, file.name), quality=95)


@made_from("faces")
def expressions(folder: Path, source: Path) -> None:
    with (source / "data/legend.csv").open(encoding="utf-8") as table:
        shown = {row["image"]: row["emotion"].lower() for row in csv.DictReader(table)}
    files = [file for file in portraits(source) if shown.get(file.name) in EXPRESSIONS]
    for part, file in parts(files, 250, 1000):
        shutil.copy(file, placed(folder, part, EXPRESSIONS.index(shown[file.name]), file.name))


@made_from("faces", "imagenet")
def groups(folder: Path, source: Path, backgrounds: Path) -> None:
    """Photos with two portraits pasted in. Their boxes are not labelled."""
    random, heads = np.random.default_rng(0), iter(portraits(source)[::2])
    for part, file in parts(sorted(backgrounds.iterdir()), 100, 150):
        photo = Image.open(file).convert("RGB").resize((320, 320))
        for left in (0, 160):
            side = int(random.integers(60, 150))
            corner = left + int(random.integers(160 - side)), int(random.integers(320 - side))
            photo.paste(Image.open(next(heads)).resize((side, side)), corner)
        photo.save(placed(folder, part, file.name), quality=95)


def words_in(source: Path) -> list[str]:
    """ImageNet's class names, from its files' names."""
    return [file.stem[10:].replace("_", " ") for file in sorted(source.iterdir())]


def printed(text: str, random: np.random.Generator) -> Image.Image:
    """In Pillow's own font, small and blurred."""
    font = ImageFont.load_default(int(random.integers(11, 24)))
    paper, ink = (tuple(map(int, random.integers(low, low + 100, 3))) for low in (155, 0))
    line = Image.new("RGB", (int(font.getlength(text)) + 8, int(font.size * 1.4)), paper)
    ImageDraw.Draw(line).text((4, 1), text, ink, font)
    return line.filter(ImageFilter.GaussianBlur(random.random()))


@made_from("imagenet")
def lines(folder: Path, source: Path) -> None:
    random = np.random.default_rng(0)
    for at, (part, words) in enumerate(parts(words_in(source), 100, 200)):
        text = words[:10].strip()
        printed(text, random).save(placed(folder, part, f"{at}.jpg"), quality=60)
        placed(folder, part, f"{at}.txt").write_text(text)


@made_from("imagenet")
def turned_lines(folder: Path, source: Path) -> None:
    random = np.random.default_rng(0)
    for at, (part, words) in enumerate(parts(words_in(source), 250, 750)):
        line = printed(words, random).rotate(180 * (at % 2))
        line.save(placed(folder, part, at % 2, f"{at}.jpg"), quality=60)


@made_from("imagenet")
def pages(folder: Path, source: Path) -> None:
    """Pages of words, turned clockwise by as many right angles as their class says."""
    random, words = np.random.default_rng(0), words_in(source)
    for part, at in parts(range(520), 120, 400):
        page, size = Image.new("L", (320, 320), 245), int(random.integers(8, 16))
        rows = (" ".join(random.choice(words, random.integers(2, 6))) for _ in range(200 // size))
        ImageDraw.Draw(page).text((16, 16), "\n".join(rows), 20, font_size=size)
        page.rotate(-90 * (at % 4)).save(placed(folder, part, at % 4, f"{at}.jpg"))


@made_from("kws01")
def keywords(folder: Path, source: Path) -> None:
    """The features are published in INT8, with the scale of MLPerf Tiny's own INT8 model."""
    rows = list(csv.reader((source / "y_labels.csv").read_text().splitlines()))
    stored = np.array([np.fromfile(source / name, np.int8) for name, _, _ in rows], np.float32)
    labels = np.array([int(label) for _, _, label in rows])
    save_arrays(folder, 250, x=(stored.reshape(-1, 49, 10, 1) - 83) * 0.584703, y=labels)


@made_from("toycar.bin")
def toycar(folder: Path, source: Path) -> None:
    """Windows of five frames of one normal recording. No frame is in both parts."""
    frames = np.fromfile(source, np.float32).reshape(-1, 128)
    starts = [*range(96), *range(100, 196)]
    save_arrays(folder, 96, x=np.array([frames[at : at + 5].ravel() for at in starts]))


@made_from()
def sine(folder: Path) -> None:
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (1250, 1)).astype(np.float32)
    save_arrays(folder, 250, x=angles, y=np.sin(angles))


def spoken(source: Path, count: int) -> Iterator[tuple[str, int, np.ndarray, list, np.ndarray]]:
    """Each recording's part and number, its digits with pauses, their times, and a noisy copy."""
    random = np.random.default_rng(0)
    files = random.permutation(sorted(source.iterdir()))[: 3 * count].reshape(count, 3)
    for at, three in enumerate(files):
        clean, times = np.zeros(0), []
        for sound, rate in map(soundfile.read, three):
            word = soxr.resample(sound, rate, RATE) * random.uniform(0.2, 0.5) / abs(sound).max()
            clean = np.concatenate([clean, np.zeros(random.integers(2000, 8000)), word])
            times.append(((len(clean) - len(word)) / RATE, len(clean) / RATE))
        noise = np.convolve(random.normal(size=len(clean)), np.ones(at % 7 + 1), "same")
        noise *= clean.std() / noise.std() * 10 ** (-random.uniform(0, 15) / 20)
        yield "heldout" if at % 2 else "build", at, clean, times, clean + noise


@made_from("digits")
def noisy_speech(folder: Path, source: Path) -> None:
    for part, at, clean, _, noisy in spoken(source, 24):
        soundfile.write(placed(folder, part, "clean", f"{at}.wav"), clean, RATE)
        soundfile.write(placed(folder, part, "noisy", f"{at}.wav"), noisy, RATE)


@made_from("digits")
def marked_speech(folder: Path, source: Path) -> None:
    for part, at, _, times, noisy in spoken(source, 40):
        soundfile.write(placed(folder, part, f"{at}.wav"), noisy, RATE)
        marks = "".join(f"{start:.3f}\t{end:.3f}\tspeech\n" for start, end in times)
        placed(folder, part, f"{at}.txt").write_text(marks)


@made_from("digits", "melspectrogram.onnx")
def mel_frames(folder: Path, source: Path, front_end: Path) -> None:
    """What openWakeWord feeds its embedding model: 76 frames from its own front end."""
    session, windows = onnxruntime.InferenceSession(front_end), {"build": [], "heldout": []}
    for part, _, _, _, noisy in spoken(source, 40):
        (mels,) = session.run(None, {"input": np.float32(noisy[None] * 32767)})
        frames = mels.reshape(-1, 32, 1) / 10 + 2
        windows[part] += [frames[at : at + 76] for at in range(0, len(frames) - 76, 16)]
    save_arrays(folder, len(windows["build"]), x=np.array(windows["build"] + windows["heldout"]))
