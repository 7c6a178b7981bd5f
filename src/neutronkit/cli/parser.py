"""argparse, taught the vendor's habits.

A flag is declared once. It is then accepted with hyphens or underscores, and a boolean is also
accepted as `--flag=true|false` or `--flag true|false`.
"""

import argparse
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from neutronkit import options
from neutronkit.cli.commands import plain
from neutronkit.errors import NeutronKitError

MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
"""Arguments for `add_argument`: a flag that takes several values, and may be repeated."""

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class Several(argparse.Action):
    """A repeatable flag that also takes each further word which its `type` accepts.

    So `-s a:1 b:2 model.onnx` works, where `nargs="+"` would swallow the model.
    """

    def __call__(self, _parser: Any, args: Any, value: Any, _flag: str | None = None) -> None:
        setattr(args, self.dest, [*(getattr(args, self.dest, None) or ()), value])

    def accepts(self, word: str) -> bool:
        try:
            return callable(self.type) and not word.startswith("-") and bool(self.type(word))
        except argparse.ArgumentTypeError:
            return False


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, example: str) -> None:
        example = "\n".join(f"  {line}" for line in example.strip().splitlines())
        super().__init__(
            prog,
            description=description,
            epilog=f"example:\n{example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        # Values such as -1e-3 and -1,1 are not flags.
        self._negative_number_matcher = re.compile(r"^-\.?\d")

    @property
    def flags(self) -> frozenset[str]:
        return frozenset(self._option_string_actions)

    def error(self, message: str) -> NoReturn:
        raise NeutronKitError(f"{message}. See `{self.prog} --help`.")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        args, unknown = self.parse_known_args(self._respell(words))
        if unknown:
            self.error(f"unknown argument {unknown[0]}{self._suggestion(unknown[0])}")
        return args

    def _suggestion(self, word: str) -> str:
        from difflib import get_close_matches

        close = get_close_matches(word.partition("=")[0], self._option_string_actions, n=1)
        return f" (the nearest flag is {close[0]})" if close and word.startswith("-") else ""

    def _respell(self, words: Sequence[str]) -> list[str]:
        declared = {plain(flag): flag for flag in self._option_string_actions}
        pending = list(words)[::-1]
        result: list[str] = []
        while pending:
            word = pending.pop()
            if word == "--":
                return [*result, word, *pending[::-1]]
            name, equals, value = word.partition("=")
            flag = declared.get(plain(name))
            if flag and not equals and len(pending) > 1 and pending[-1] == "=":
                equals, value = pending.pop(), pending.pop()  # as NXP's article prints them
            if flag is None:
                result.append(word)
            elif isinstance(action := self._option_string_actions[flag], Several):
                result += [
                    flag + equals + value,
                    *([pending.pop()] if pending and not equals else []),
                ]
                while pending and action.accepts(pending[-1]):
                    result += [flag, pending.pop()]
            elif self._option_string_actions[flag].nargs != 0:
                result.append(flag + equals + value)
            else:
                if not equals:
                    follows = pending and pending[-1].lower() in ("true", "false")
                    value = pending.pop() if follows else "true"
                result += self._switch(flag, value)
        return result

    def _switch(self, flag: str, value: str) -> list[str]:
        """The words that turn a boolean flag on or off."""
        if value.lower() not in _BOOLEANS:
            self.error(f"{flag} takes true or false, not {value!r}")
        if _BOOLEANS[value.lower()]:
            return [flag]
        opposite = f"--{flag[5:]}" if flag.startswith("--no-") else f"--no-{flag[2:]}"
        return [opposite] if opposite in self._option_string_actions else []


def add_options(parser: argparse.ArgumentParser, declared: type) -> None:
    """A flag for each option of a dataclass. Only those that are given reach the namespace."""
    groups: dict[str, Any] = {"": parser}
    for option in options.flat_options(declared):
        if option.group not in groups:
            groups[option.group] = parser.add_argument_group(option.group)
        if option.has_flag:
            groups[option.group].add_argument(*option.flags or [option.flag], **_details(option))


def _details(option: options.Option) -> dict[str, Any]:
    text = option.help
    if option.default and "default" not in text:
        text += f" (default: {'on' if option.is_switch else option.default})"
    details = {"dest": option.name, "default": argparse.SUPPRESS, "help": text.replace("%", "%%")}
    if option.is_switch:
        return details | {"action": argparse.BooleanOptionalAction}
    if option.repeated:
        read = option.read
        accept = _argument_type(lambda word: read([word]) and word) if read else None
        return details | {"metavar": option.metavar, "action": Several, "type": accept}
    many = {"nargs": "+", "action": "extend"} if option.many else {}
    return details | {"metavar": option.metavar} | many


def given(args: argparse.Namespace, declared: type) -> dict[str, Any]:
    """The dataclass's arguments, for the flags of `add_options` that were given."""
    flags = {item.name: item for item in options.flat_options(declared) if item.has_flag}
    values = {name: flags[name].checked(x) for name, x in vars(args).items() if name in flags}
    return options.arguments_for(declared, values)


def _argument_type(read: options.Reader) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"needs {error}, not {text!r}") from None

    return parse


def one_of(*choices: str) -> dict[str, Any]:
    """Arguments for `add_argument`: an enumerated value in any letter case."""
    return {"choices": choices, "type": _argument_type(options.one_of(*choices))}


def whole_number(least: int = 0) -> Callable[[str], int]:
    return _argument_type(options.whole_number(least))


def number(least: float = -math.inf, most: float = math.inf) -> Callable[[str], float]:
    return _argument_type(options.number(least, most))


percentage = _argument_type(options.percentage)


def no_effect_notes(args: argparse.Namespace, reasons: Mapping[str, str]) -> list[str]:
    """A note for each of these switches that was given. None is ever ignored in silence."""
    given = (flag for flag in reasons if getattr(args, _destination(flag)))
    return [f"{flag} has no effect: {reasons[flag]}." for flag in given]


def _destination(flag: str) -> str:
    return flag.removeprefix("--").replace("-", "_")
