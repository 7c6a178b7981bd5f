"""What to do with a pickled checkpoint. Loading one runs the code in it, so we never do."""

import io
import zipfile
from pathlib import PurePath

from neutronkit.errors import NeutronKitError
from neutronkit.files import Loaded
from neutronkit.wording import shell_words

_PEEK = 1 << 22  # bytes of a pickle in which the names of its classes are looked for
_EXAMPLE = "(torch.randn(1, 3, 224, 224),)"
_SHAPE = "with your input's shape"


def refusal_of_pickle(file: Loaded) -> NeutronKitError:
    path = str(file.path or "model.pt")
    names, text = _peek(file.data)
    onnx, exported = (str(PurePath(path).with_suffix(suffix)) for suffix in (".onnx", ".pt2"))
    save = f"torch.export.save(torch.export.export(m.eval(), {_EXAMPLE}), {exported!r})"
    if b"ultralytics." in text:
        how, result = (
            f"with Ultralytics:\n  yolo export {shell_words(f'model={path}')} format=onnx",
            onnx,
        )
    elif b"models.yolo" in text:
        command = f"python export.py --weights {shell_words(path)} --include onnx"
        how, result = f"in Ultralytics' yolov5 repository:\n  {command}", onnx
    elif "constants.pkl" in names:
        export = f"torch.onnx.export(torch.jit.load({path!r}), {_EXAMPLE}, {onnx!r}, dynamo=False)"
        how, result = f"from TorchScript, {_SHAPE}:\n  {_python(export)}", onnx
    elif b"torch.nn.modules" in text:
        load = f"m = torch.load({path!r}, 'cpu', weights_only=False)"
        how, result = (
            f"where its classes can be imported, {_SHAPE}:\n  {_python(load, save)}",
            exported,
        )
    else:
        load = f"m.load_state_dict(torch.load({path!r}, 'cpu', weights_only=True))"
        command = _python("from my_code import MyModel", "m = MyModel()", load, save)
        how, result = (
            f"with the class that these weights belong to, and {_SHAPE}:\n  {command}",
            exported,
        )
    return NeutronKitError(
        f"{file.name}: this is a pickled PyTorch file. Loading it could run any code, so "
        f"neutronkit does not. If you trust it, export it {how}\nThen go on with {result}."
    )


def _python(*statements: str) -> str:
    code = "; ".join(["import torch", *statements])
    is_plain = not set(code) & set('"$`\\!')
    return f'python -c "{code}"' if is_plain else f"python -c {shell_words(code)}"


def _peek(data: bytes) -> tuple[set[str], bytes]:
    """The names of the files in the archive, and the start of its pickle, as mere bytes."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = {PurePath(name).name: name for name in archive.namelist()}
            with archive.open(entries["data.pkl"]) as pickle:
                return set(entries), pickle.read(_PEEK)
    except Exception:  # zipfile raises many kinds, and the oldest format is no archive
        return set(), data[:_PEEK]
