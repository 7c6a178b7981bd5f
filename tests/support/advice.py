"""Whether what a command printed names only flags that a user can give."""

import re

from neutronkit.cli.commands import find_command, plain
from neutronkit.cli.main import make_parser

FLAG = re.compile(r"(?<![\w/-])--[a-z][\w-]*\w")


def unknown_flags(line, printed):
    """A whole command line, in backticks or after "Next:", may have that command's own flags."""
    unknown = set()

    def check(words, text):
        command = next(filter(None, map(find_command, words[:2])), None)
        if command:
            known = map(plain, [*make_parser(command, "").flags, *FLAG.findall(" ".join(line))])
            unknown.update(set(map(plain, FLAG.findall(text))) - set(known))

    def take_out(match):
        words = (match[1] or match[2]).split()
        if not words or words[0].startswith("--") or (match[2] and not find_command(words[0])):
            return match[0]
        check(words, match[0])
        return ""

    printed = re.sub(r"^  python .*", "", printed, flags=re.M)  # another program's command
    check(line, re.sub(r"`([^`]*)`|^Next: (.*)", take_out, printed, flags=re.M))
    return unknown
