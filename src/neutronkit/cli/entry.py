"""The entry point of every installed command. It imports nothing until Ctrl-C is safe."""

import signal


def main() -> int:
    # Until `supervise` takes the signal there is nothing to undo, so it may just end the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from neutronkit.cli import main as command_line

    return command_line.main()
