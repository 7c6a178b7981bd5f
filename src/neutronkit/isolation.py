"""Surviving a crash in native code, which LiteRT and ONNX Runtime can have on an odd model.

The work runs in a forked process, which costs milliseconds and copies nothing. That is safe on
Linux only. Elsewhere the work runs in this process.
"""

import mmap
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NoReturn, TypeVar

from neutronkit.errors import NeutronKitError

T = TypeVar("T")

CAN_FORK = sys.platform == "linux"
_NOTE_BYTES = 1024
_SET_PARENT_DEATH_SIGNAL = 1  # an option of Linux's prctl
_SAME_INTERRUPT = 0.5  # seconds
_CAUSES = {
    "SIGABRT": "a failed internal check",
    "SIGBUS": "a bad memory access",
    "SIGFPE": "an integer division by zero or overflow",
    "SIGILL": "an instruction that this processor lacks",
    "SIGKILL": "killed, most likely for lack of memory",
    "SIGSEGV": "a bad memory access",
}

_note: mmap.mmap | None = None
"""In a forked process: memory shared with its parent, which says what is running."""


class Crash(NeutronKitError):
    """A forked process was ended by a signal."""

    def __init__(self, library: str, doing: str, cause: str) -> None:
        self.library, self.doing, self.cause = library, doing, cause
        during = f" while {doing}" if doing else ""
        super().__init__(f"{library or 'the process'} crashed{during} ({cause})")

    def __reduce__(self) -> tuple[type, tuple[str, ...]]:
        return Crash, (self.library, self.doing, self.cause)


@contextmanager
def native_call(library: str, doing: str) -> Iterator[None]:
    """Leave word of what runs, for the message if it crashes."""
    if _note is None:
        yield
        return
    before = _note[:]
    text = f"{library}\n{doing}".encode(errors="replace")
    _note[:] = text[:_NOTE_BYTES].ljust(_NOTE_BYTES, b"\0")
    try:
        yield
    finally:
        _note[:] = before


def contained(work: Callable[[], T]) -> T:
    """What `work` returns or raises, or else Crash. Its other effects on memory are lost."""
    import pickle

    if not CAN_FORK:
        return work()
    note, (reading, writing) = mmap.mmap(-1, _NOTE_BYTES), os.pipe()
    with note, open(reading, "rb") as replies:
        with open(writing, "wb") as reply:
            child = _fork(note)
            if child == 0:
                _answer(work, reply)
        if child is None:
            return work()
        try:
            result, error = pickle.load(replies)  # written by the copy of this process
        except (EOFError, pickle.UnpicklingError):
            raise _crash(note, _wait(child)) from None
        except BaseException:
            os.kill(child, signal.SIGKILL)
            _wait(child)
            raise
        _wait(child)
    if error is not None:
        raise error
    return result  # type: ignore[no-any-return]


def _answer(work: Callable[[], object], reply: BinaryIO) -> NoReturn:
    import faulthandler
    import pickle
    import resource
    import traceback

    from neutronkit import progress

    try:
        # Another thread may have held the lock of a stream or of the progress display.
        with open(os.devnull, "w") as silence, progress.listening(None):
            sys.stdout = sys.stderr = silence
            os.dup2(silence.fileno(), 2)
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            try:
                outcome: tuple[object, BaseException | None] = (work(), None)
            except BaseException as error:
                if not isinstance(error, NeutronKitError):
                    error.add_note(traceback.format_exc())
                outcome = (None, error)
            pickle.dump(outcome, reply, pickle.HIGHEST_PROTOCOL)
            reply.flush()
    finally:
        os._exit(0)


def supervise() -> int | None:
    """Fork. The child gets None and goes on. The parent waits, and gets the exit code or Crash.

    Call it before any thread starts. Interrupts reach the child as KeyboardInterrupt.
    """
    interrupts = (signal.SIGINT, signal.SIGTERM)
    for number in interrupts:
        signal.signal(number, _interrupt_once())
    note = mmap.mmap(-1, _NOTE_BYTES)
    child = _fork(note) if CAN_FORK else None
    if not child:
        return None

    def pass_on(number: int, _frame: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(child, number)

    for number in interrupts:
        signal.signal(number, pass_on)
    code = _wait(child)
    if code < 0:
        raise _crash(note, code)
    return code


def _interrupt_once() -> Callable[[int, object], None]:
    """Ctrl-C reaches the child twice: from the terminal, and passed on by its parent."""
    last = -_SAME_INTERRUPT

    def interrupt(_number: int, _frame: object) -> None:
        nonlocal last
        if time.monotonic() - last >= _SAME_INTERRUPT:
            last = time.monotonic()
            raise KeyboardInterrupt

    return interrupt


def _fork(note: mmap.mmap) -> int | None:
    """The child's process number, 0 in the child, or None if the system has no room for one."""
    import ctypes

    global _note
    try:
        with warnings.catch_warnings(action="ignore"):  # about other threads
            child = os.fork()
    except OSError:
        return None
    if child == 0:
        _note = note
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL))
    return child


def _wait(child: int) -> int:
    """The exit code, or minus the number of the signal that ended it."""
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except ChildProcessError:  # the program that imports us ignores SIGCHLD
        return 0


def _crash(note: mmap.mmap, code: int) -> Crash:
    library, _, doing = note[:].rstrip(b"\0").decode(errors="replace").partition("\n")
    name = next((known.name for known in signal.Signals if known == -code), f"status {code}")
    return Crash(library, doing, f"{name}: {_CAUSES[name]}" if name in _CAUSES else name)
