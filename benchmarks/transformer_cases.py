"""The models, samples and metrics of transformer_accuracy.py, which runs this file."""

import contextlib
import csv
import io
import re
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers
import yaml
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from neutronkit.tasks.ocr import edit_distance

Run = Callable[..., list[np.ndarray]]
Cells = tuple[str, str, str]
"""The metric, and its value in float and in INT8."""
IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


class Case:
    repository: str
    loader = transformers.AutoModel
    outputs = ("last_hidden_state",)

    def __init__(self, corpus: Path, speech: Path) -> None:
        self.corpus, self.speech = corpus, speech

    def model(self) -> torch.nn.Module:
        return self.loader.from_pretrained(self.repository).eval()

    def calibration(self) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def score(self, exact: Run, rough: Run) -> Cells:
        raise NotImplementedError

    def photos(self) -> list[Path]:
        return sorted(self.corpus.glob("tasks/coco128/images/*/*.jpg"))


def pixels(files: list[Path], side: int, mean: object, deviation: object) -> np.ndarray:
    photos = [Image.open(f).convert("RGB").resize((side, side), Image.BILINEAR) for f in files]
    return ((np.stack(photos) / 255 - mean) / deviation).astype(np.float32).transpose(0, 3, 1, 2)


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


class MiniLM(Case):
    repository = "sentence-transformers/all-MiniLM-L6-v2"

    def pairs(self) -> list[list[str]]:
        with (self.corpus / "tasks/stsb-en-dev.csv").open(newline="") as file:
            return list(csv.reader(file))

    def tokens(self, sentences: list[str]) -> dict[str, np.ndarray]:
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.repository)
        found = tokenizer(sentences, padding="max_length", max_length=64, truncation=True)
        return {name: np.array(found[name]) for name in ("input_ids", "attention_mask")}

    def calibration(self) -> dict[str, np.ndarray]:
        return self.tokens([text for pair in self.pairs()[::15] for text in pair[:2]])

    def score(self, exact: Run, rough: Run) -> Cells:
        from scipy.stats import spearmanr

        seen = {text for pair in self.pairs()[::15] for text in pair[:2]}
        pairs = [pair for pair in self.pairs() if seen.isdisjoint(pair[:2])]
        tokens = self.tokens([text for pair in pairs for text in pair[:2]])
        figures = []
        for run in (exact, rough):
            rows = zip(*tokens.values(), strict=True)
            vectors = np.array([mask @ run(ids, mask)[0][0] for ids, mask in rows])
            found = cosines(vectors[::2], vectors[1::2])
            figures.append(100 * spearmanr(found, [float(pair[2]) for pair in pairs])[0])
        return (
            f"Spearman on {len(pairs):,} pairs of STS-B",
            f"{figures[0]:.1f}",
            f"{figures[1]:.1f}",
        )


class Dinov2(Case):
    repository = "facebook/dinov2-small"
    normalization = IMAGENET

    def halves(self) -> tuple[list[Path], list[Path]]:
        others = sorted(self.corpus.glob("data/photos/*.jpg"))
        files = self.photos() + [file for file in others if "coco" not in file.name][::3]
        return files[::3], [file for at, file in enumerate(files) if at % 3]

    def calibration(self) -> dict[str, np.ndarray]:
        return {"pixel_values": pixels(self.halves()[0], 224, *self.normalization)}

    def results(self, run: Run) -> np.ndarray:
        return np.array([run(x)[0][0] for x in pixels(self.halves()[1], 224, *self.normalization)])

    def score(self, exact: Run, rough: Run) -> Cells:
        found = cosines(self.results(exact)[:, 0], self.results(rough)[:, 0])
        return f"Cosine of the class token, on {len(found)} photos", "1", f"{found.mean():.3f}"


class ViT(Dinov2):
    repository = "google/vit-base-patch16-224"
    loader = transformers.AutoModelForImageClassification
    outputs = ("logits",)
    normalization = (0.5, 0.5)

    def score(self, exact: Run, rough: Run) -> Cells:
        expected, found = self.results(exact), self.results(rough)
        same = expected.argmax(1) == found.argmax(1)
        confident = torch.tensor(expected).softmax(1).amax(1).numpy() > 0.5
        count = confident.sum()
        metric = f"Float's answer, on the {count} of {len(same)} photos where it gives over 50%"
        return metric, str(count), str(same[confident].sum())


class Whisper(Case):
    repository = "openai/whisper-tiny"

    def model(self) -> torch.nn.Module:
        return super().model().encoder

    def features(self, clips: list[np.ndarray]) -> np.ndarray:
        extractor = transformers.WhisperFeatureExtractor.from_pretrained(self.repository)
        return extractor(clips, sampling_rate=16000, return_tensors="np").input_features

    def calibration(self) -> dict[str, np.ndarray]:
        """The four clips that have no transcript, joined in different ways."""
        clips = [np.fromfile(file, "<i2") / 32768 for file in sorted(self.speech.rglob("*.raw"))]
        rng = np.random.default_rng(0)
        joined = [
            np.concatenate([clips[at] for at in rng.integers(0, len(clips), 1 + turn % 3)])
            for turn in range(20)
        ]
        varied = [clip[rng.integers(4000) :] * rng.uniform(0.5, 4) for clip in joined]
        return {"input_features": self.features([np.clip(clip, -1, 1) for clip in varied])}

    def score(self, exact: Run, rough: Run) -> Cells:
        texts, clips = [], []
        for file in sorted(self.speech.rglob("*transcription")):
            for text, name in re.findall(r"<s>(.*)</s> \((.*)\)", file.read_text()):
                texts.append(text)
                clips.append(np.fromfile(file.with_name(f"{name}.wav"), "<i2", offset=44) / 32768)
        decoder = transformers.WhisperForConditionalGeneration.from_pretrained(self.repository)
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.repository)

        def words(run: Run, x: np.ndarray) -> list[str]:
            encoded = transformers.modeling_outputs.BaseModelOutput(torch.tensor(run(x)[0]))
            ids = decoder.generate(encoder_outputs=encoded, language="en", max_new_tokens=60)
            return tokenizer.normalize(tokenizer.decode(ids[0], skip_special_tokens=True)).split()

        truths = [tokenizer.normalize(text).split() for text in texts]
        total = sum(map(len, truths))
        heard = [[words(run, x) for x in self.features(clips)] for run in (exact, rough)]
        errors = [100 * sum(map(edit_distance, truths, found)) / total for found in heard]
        metric = f"Word error with the float decoder, on {total} words"
        return metric, f"{errors[0]:.1f}%", f"{errors[1]:.1f}%"


class Detr(Case):
    repository = "facebook/detr-resnet-50"
    loader = transformers.AutoModelForObjectDetection
    outputs = ("logits", "pred_boxes")
    side = 480

    def calibration(self) -> dict[str, np.ndarray]:
        return {"pixel_values": pixels(self.photos()[::4], self.side, *IMAGENET)}

    def score(self, exact: Run, rough: Run) -> Cells:
        files = [file for at, file in enumerate(self.photos()) if at % 4]
        names = yaml.safe_load((self.corpus / "tasks/coco128/coco128.yaml").read_text())["names"]
        ids = transformers.AutoConfig.from_pretrained(self.repository).label2id
        truths = []
        for at, file in enumerate(files):
            labels = Path(str(file).replace("/images/", "/labels/")).with_suffix(".txt")
            for line in labels.read_text().splitlines() if labels.exists() else []:
                kind, *box = map(float, line.split())
                truths.append(coco_box(at, ids[names[int(kind)]], box))
        figures = []
        for run in (exact, rough):
            found = []
            for at, x in enumerate(pixels(files, self.side, *IMAGENET)):
                boxes, logits = sorted(run(x), key=np.size)
                if boxes.min() < 0:  # `build` leaves the sigmoid to the host
                    boxes = torch.tensor(boxes).sigmoid().numpy()
                scores = torch.tensor(logits[0]).softmax(1)[:, :-1].numpy()
                for row, box in zip(scores, boxes[0].tolist(), strict=True):
                    found.append(coco_box(at, int(row.argmax()), box) | {"score": float(row.max())})
            figures.append(mean_average_precision(len(files), truths, found))
        return f"mAP on {len(files)} photos of COCO128", f"{figures[0]:.1f}", f"{figures[1]:.1f}"


def coco_box(image: int, kind: int, centred: list[float]) -> dict[str, object]:
    x, y, width, height = (1000 * value for value in centred)
    box = [x - width / 2, y - height / 2, width, height]
    return {"image_id": image, "category_id": kind, "bbox": box, "area": width * height}


def mean_average_precision(images: int, truths: list[dict], found: list[dict]) -> float:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {
            "info": {},
            "images": [{"id": at} for at in range(images)],
            "categories": [{"id": at} for at in range(91)],
            "annotations": [box | {"id": at, "iscrowd": 0} for at, box in enumerate(truths, 1)],
        }
        coco.createIndex()
        evaluation = COCOeval(coco, coco.loadRes(found), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return 100 * evaluation.stats[0]


class Exported(torch.nn.Module):
    def __init__(self, case: Case, inputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = case.model(), inputs, case.outputs

    def forward(self, *values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, values, strict=True)))
        return tuple(result[name] for name in self.outputs)


def prepare(case: Case, stem: Path) -> None:
    samples = case.calibration()
    torch.onnx.export(
        Exported(case, list(samples)).eval(),
        tuple(torch.tensor(values[:1]) for values in samples.values()),
        stem.with_suffix(".onnx"),
        input_names=list(samples),
        output_names=list(case.outputs),
        opset_version=17,
        dynamo=False,
    )
    np.savez(stem.with_suffix(".npz"), **samples)


def score(case: Case, stem: Path) -> None:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(stem.with_suffix(".onnx"), settings)
    interpreter = Interpreter(str(stem / f"{stem.name}_int8.tflite"))
    interpreter.allocate_tensors()

    def exact(*values: np.ndarray) -> list[np.ndarray]:
        pairs = zip(session.get_inputs(), values, strict=True)
        return session.run(None, {port.name: value[None] for port, value in pairs})

    def rough(*values: np.ndarray) -> list[np.ndarray]:
        for port, value in zip(interpreter.get_input_details(), values, strict=True):
            if value.shape != tuple(port["shape"][1:]):  # `build` puts the channels last
                value = np.moveaxis(value, 0, -1)
            scale, zero = port["quantization"]
            value = np.clip(np.rint(value / scale) + zero, -128, 127) if scale else value
            interpreter.set_tensor(port["index"], value[None].astype(port["dtype"]))
        interpreter.invoke()
        return [
            (interpreter.get_tensor(port["index"]).astype(np.float32) - zero) * (scale or 1)
            for port in interpreter.get_output_details()
            for scale, zero in [port["quantization"]]
        ]

    stem.with_suffix(".txt").write_text(" | ".join(case.score(exact, rough)))


if __name__ == "__main__":
    name, folder, corpus, speech, stage = sys.argv[1:]
    cases = {"minilm": MiniLM, "dinov2": Dinov2, "vit": ViT, "whisper": Whisper, "detr": Detr}
    with torch.no_grad():
        {"prepare": prepare, "score": score}[stage](
            cases[name](Path(corpus), Path(speech)), Path(folder) / name
        )
