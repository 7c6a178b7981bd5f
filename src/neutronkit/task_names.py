"""The tasks. Each is a module of that name in `tasks`; `--help` reads only this list."""

TASKS = ("classify", "detect", "segment", "pose", "embed")
