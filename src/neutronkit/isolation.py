"""Surviving a crash in native code, which LiteRT and ONNX Runtime can have on an odd model.

The work runs in a forked process, which costs milliseconds and copies nothing. That is safe on
Linux only. Elsewhere a whole command starts again as a child, and other work runs in this process.
"""

import mmap
import os
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NoReturn, TypeVar

from neutronkit.errors import NeutronKitError

T = TypeVar("T")

INTERRUPTED = 130
"""The exit code."""
CAN_FORK = sys.platform == "linux"
_NOTE_BYTES = 1024
_SET_PARENT_DEATH_SIGNAL = 1  # an option of Linux's prctl
_INTERRUPTS = (signal.SIGINT, signal.SIGTERM)
_NOTE_VARIABLE = "NEUTRONKIT_CRASH_NOTE"
_NO_CRASH_DIALOG = 2
_WINDOWS_ERRORS = 0xC0000000
_WINDOWS_CRASHES = {
    0xC0000005: signal.SIGSEGV,
    0xC00000FD: signal.SIGSEGV,  # the stack overflowed
    0xC000001D: signal.SIGILL,
    0xC0000094: signal.SIGFPE,
    0xC0000095: signal.SIGFPE,
    0xC000013A: signal.SIGINT,
}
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
"""In a child process: memory shared with its parent, which says what is running."""
_interrupted_at: float | None = None


class Crash(NeutronKitError):
    """A child process was ended by a signal."""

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


def ignore_warnings_from(*modules: str) -> None:
    """`warnings.catch_warnings` would mute every thread, and for good if two of them overlap."""
    for module in modules:
        warnings.filterwarnings("ignore", module=rf"{re.escape(module)}(\.|$)")


def may_mute_streams() -> bool:
    """Whether no thread of a calling program could lose what it prints."""
    return _note is not None or threading.active_count() == 1


def was_interrupted() -> bool:
    """Native code may turn a KeyboardInterrupt into any other exception, or into an abort."""
    return _interrupted_at is not None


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


def supervise(command: Sequence[str]) -> int | None:
    """Fork. The child gets None and goes on. The parent waits, and gets the exit code or Crash.

    Call it before any thread starts. Interrupts reach the child as KeyboardInterrupt. Where there
    is no fork, `command` is the child, and calls this again.
    """
    for number in _INTERRUPTS:
        signal.signal(number, _interrupt)
    if not CAN_FORK:
        return _supervise_anew(command)
    note = mmap.mmap(-1, _NOTE_BYTES)
    child = _fork(note)
    if child == 0:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTS)
    if not child:
        return None

    def pass_on(number: int, _frame: object) -> None:
        global _interrupted_at
        _interrupted_at = time.monotonic()
        with suppress(ProcessLookupError):
            os.kill(child, number)

    for number in _INTERRUPTS:
        signal.signal(number, pass_on)
    return _exit_code(note, _wait(child))


def _supervise_anew(command: Sequence[str]) -> int | None:
    import subprocess
    import tempfile

    global _note
    if shared := os.environ.pop(_NOTE_VARIABLE, None):
        with open(shared, "r+b") as file:
            _note = mmap.mmap(file.fileno(), _NOTE_BYTES)
        return None
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetErrorMode(_NO_CRASH_DIALOG)  # the child inherits it
    with tempfile.TemporaryDirectory(prefix="neutronkit-", ignore_cleanup_errors=True) as folder:
        (path := Path(folder, "note")).write_bytes(bytes(_NOTE_BYTES))
        child = subprocess.Popen(command, env=os.environ | {_NOTE_VARIABLE: str(path)})
        while child.returncode is None:
            try:
                child.wait()
            except KeyboardInterrupt:  # Windows' console has told the child too
                if sys.platform != "win32":
                    child.terminate()
        return _exit_code(path.read_bytes(), signed_exit_code(child.returncode))


def signed_exit_code(code: int) -> int:
    """Minus the number of a signal for a crash on Windows too, which has status codes for them."""
    if sys.platform != "win32" or code < _WINDOWS_ERRORS:
        return code
    return -_WINDOWS_CRASHES.get(code, signal.SIGABRT)


def _exit_code(note: mmap.mmap | bytes, code: int) -> int:
    if code < 0 and (was_interrupted() or -code in _INTERRUPTS):
        return INTERRUPTED
    if code < 0:
        raise _crash(note, code)
    return code


def _interrupt(_number: int, _frame: object) -> None:
    """Ctrl-C reaches the child twice: from the terminal, and passed on by its parent."""
    global _interrupted_at
    if _interrupted_at is None or time.monotonic() - _interrupted_at >= _SAME_INTERRUPT:
        _interrupted_at = time.monotonic()
        raise KeyboardInterrupt


def _fork(note: mmap.mmap) -> int | None:
    """The child's process number, 0 in the child, or None if the system has no room for one.

    The child starts with interrupts blocked, or one could unwind it into its parent's code.
    """
    import ctypes

    global _note
    ignore_warnings_from(__name__)  # about other threads
    child, mask = None, signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
    with suppress(OSError):
        child = os.fork()
    if child != 0:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    else:
        _note = note
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL))
    return child


def _wait(child: int) -> int:
    """The exit code, or minus the number of the signal that ended it."""
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except ChildProcessError:  # the program that imports us ignores SIGCHLD
        return 0


def _crash(note: mmap.mmap | bytes, code: int) -> Crash:
    library, _, doing = note[:].rstrip(b"\0").decode(errors="replace").partition("\n")
    name = next((known.name for known in signal.Signals if known == -code), f"status {code}")
    return Crash(library, doing, f"{name}: {_CAUSES[name]}" if name in _CAUSES else name)
