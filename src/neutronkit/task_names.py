"""The tasks. Each is a module of that name in `tasks`; `--help` reads only this list."""

# A model is the first of these that it surely is, or else the first that it may be.
TASKS = (
    "anomaly",
    "denoise",
    "classify",
    "detect",
    "segment",
    "pose",
    "embed",
    "depth",
    "restore",
    "ocr",
    "regress",
)
