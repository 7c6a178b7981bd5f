"""The one family of errors that neutronkit raises."""


class NeutronKitError(Exception):
    """Bad usage or bad input. The message names the cause and says what to do."""

    exit_code = 2


class CheckFailed(NeutronKitError):
    """The work ran, but a check that was asked for did not hold."""

    exit_code = 1

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result
        """What the work produced, if it got that far."""


class InternalError(NeutronKitError):
    """A fault in neutronkit itself. It is never worked around in silence."""

    def __init__(self, place: str, cause: Exception | str, remedy: str = "") -> None:
        """`place` follows "internal error", as in "in the scheduler, at CONV_2D 'stem'"."""
        self.remedy = remedy
        self.cause = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
        super().__init__(
            f"internal error {place}: {self.cause}. This is a fault in neutronkit: please report "
            f"it, with the traceback that --verbose prints. {remedy}".rstrip()
        )


FORESEEN = (NeutronKitError, MemoryError, ImportError, OSError)
"""These say what is wrong with the input or the machine. Any other exception is our own fault."""
