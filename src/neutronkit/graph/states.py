"""A streaming model's states: outputs that the program feeds back to inputs at the next frame."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from neutronkit.errors import NeutronKitError
from neutronkit.graph.ir import Model, Shape, Tensor

METADATA_KEY = "neutronkit_states"
_VERSION = 1

AskedStates = Mapping[str, str] | Sequence[str | tuple[str, str]] | str | None
"""Output names by input name, or words such as "h:h_next". None pairs by name and shape.

Nothing, or the word "none", means that the model has no state.
"""

_SIDE_WORDS = {
    "i",
    "in",
    "input",
    "inputs",
    "o",
    "out",
    "output",
    "outputs",
    "n",
    "init",
    "initial",
}
_SIDE_WORDS |= {"final", "serving", "default"}
_TIME_WORDS = {"prev", "previous", "past", "old", "next", "new", "present", "updated"}
_STATE_WORDS = {"state", "states", "hidden", "cell", "cache", "caches", "memory", "mem", "buffer"}
_STATE_WORDS |= {"h", "c", "r", "hx", "cx", "rec", "rnn", "lstm", "gru", "history", "context"}
_SHORT_NAMES = {"hn": "h", "cn": "c", "h0": "h", "c0": "c"}  # as PyTorch's documentation has them


class State(NamedTuple):
    """Positions among the model's inputs and outputs."""

    input: int
    output: int


class Named(NamedTuple):
    """An input or output, with its tensor's name first and any from a signature after it."""

    names: tuple[str, ...]
    shape: Shape


class Pairing(NamedTuple):
    states: tuple[State, ...]
    notes: tuple[str, ...]


def pair_states(inputs: Sequence[Named], outputs: Sequence[Named], asked: AskedStates) -> Pairing:
    if asked is not None:
        return Pairing(_as_asked(inputs, outputs, asked), ())
    states = _by_name(inputs, outputs)
    pairs = ", ".join(f"{inputs[i].names[-1]}:{outputs[o].names[-1]}" for i, o in states)
    note = (
        f"by their names and shapes, these inputs and outputs are states: {pairs}. Each pair gets "
        "one layout, type and scale. If they are not fed back, add --state none."
    )
    return Pairing(states, (note,) * bool(states))


def settle_states(model: Model, asked: AskedStates) -> tuple[str, ...]:
    """Record the model's states in its metadata, and return notes. A record there stands."""
    if asked is None and METADATA_KEY in model.metadata:
        return ()
    inputs, outputs = named_ports(model)
    states, notes = pair_states(inputs, outputs, asked)
    if states or METADATA_KEY in model.metadata or _by_name(inputs, outputs):
        record_states(model, {inputs[i].names[0]: outputs[o].names[0] for i, o in states})
    return notes


def record_states(model: Model, states: Mapping[str, str]) -> None:
    pairs = [{"input": source, "output": result} for source, result in states.items()]
    model.metadata[METADATA_KEY] = json.dumps({"version": _VERSION, "states": pairs}).encode()


def rename_states(model: Model, rename: Callable[[str], str]) -> None:
    with suppress(NeutronKitError):  # whoever needs a damaged record reports it
        if states := recorded_states(model):
            record_states(model, {rename(a): rename(b) for a, b in states.items()})


def recorded_states(model: Model) -> dict[str, str] | None:
    """Output names by input name. None if the model's metadata says nothing of states."""
    if METADATA_KEY not in model.metadata:
        return None
    try:
        record = json.loads(model.metadata[METADATA_KEY])
        if record["version"] == _VERSION:
            return {str(pair["input"]): str(pair["output"]) for pair in record["states"]}
    except (ValueError, KeyError, TypeError):
        pass
    raise NeutronKitError(
        "the model's record of its states is damaged, or from a later release. Name them with "
        "--state INPUT:OUTPUT."
    )


def states_of(model: Model) -> tuple[State, ...]:
    """Those on record whose input and output the model still has."""
    inputs, outputs = ([t.name for t in side] for side in (model.main.inputs, model.main.outputs))
    return tuple(
        State(inputs.index(source), outputs.index(result))
        for source, result in (recorded_states(model) or {}).items()
        if source in inputs and result in outputs
    )


def named_ports(model: Model) -> tuple[list[Named], list[Named]]:
    def named(tensors: list[Tensor], keys: list[dict[str, int]]) -> list[Named]:
        return [
            Named((t.name, *(key for k in keys for key in k if k[key] == at)), t.shape)
            for at, t in enumerate(tensors)
        ]

    signatures = [signature for signature in model.signatures if signature.graph == 0]
    return (
        named(model.main.inputs, [signature.inputs for signature in signatures]),
        named(model.main.outputs, [signature.outputs for signature in signatures]),
    )


def possible_states(model: Model) -> list[str]:
    """The pairs that only their shapes speak for, as --state takes them."""
    inputs, outputs = named_ports(model)
    pairs = [
        (source, fitting[0])
        for source in inputs[1:]
        if len(fitting := [result for result in outputs if _fits(source, result)]) == 1
    ]
    return [f"{source.names[-1]}:{result.names[-1]}" for source, result in pairs]


def _as_asked(
    inputs: Sequence[Named], outputs: Sequence[Named], asked: AskedStates
) -> tuple[State, ...]:
    words = [asked] if isinstance(asked, str) else asked or ()
    words = list(words.items() if isinstance(words, Mapping) else words)
    if len(words) == 1 and str(words[0]).lower() == "none":
        return ()
    states = tuple(dict.fromkeys(_state(inputs, outputs, word) for word in words))
    for side, ports, used in zip(
        ("input", "output"), (inputs, outputs), zip(*states, strict=True), strict=False
    ):
        if twice := [at for at in used if used.count(at) > 1]:
            raise NeutronKitError(f"--state names the {side} {ports[twice[0]].names[0]!r} twice.")
    if states and len(states) == len(inputs):
        raise NeutronKitError("--state names every input, so none is left for the samples.")
    return states


def _state(inputs: Sequence[Named], outputs: Sequence[Named], word: str | tuple[str, str]) -> State:
    """Names may hold colons of their own, so each colon is tried as the divide."""
    splits = [word] if isinstance(word, tuple) else []
    if isinstance(word, str):
        splits = [(word[:at], word[at + 1 :]) for at, char in enumerate(word) if char == ":"]
    found = (
        State(i, o)
        for source, result in splits
        for i, port in enumerate(inputs)
        for o, other in enumerate(outputs)
        if source in port.names and result in other.names
    )
    spelled = word if isinstance(word, str) else ":".join(word)
    if (state := next(found, None)) is None:
        sides = [", ".join(f"{p.names[-1]} {list(p.shape)}" for p in s) for s in (inputs, outputs)]
        raise NeutronKitError(
            f"--state {spelled}: it needs an input and an output, as INPUT:OUTPUT. The inputs are "
            f"{sides[0]}. The outputs are {sides[1]}."
        )
    source, result = inputs[state.input], outputs[state.output]
    if not _fits(source, result):
        raise NeutronKitError(
            f"--state {spelled}: the output of shape {list(result.shape)} cannot be fed back to "
            f"the input of shape {list(source.shape)}. If only the layouts differ, give --state "
            "when you convert the model."
        )
    return state


def _fits(source: Named, result: Named) -> bool:
    return [n for n in source.shape if n != 1] == [n for n in result.shape if n != 1]


def _by_name(inputs: Sequence[Named], outputs: Sequence[Named]) -> tuple[State, ...]:
    """Names match if they differ only in words for a side or a time, as `h` and `h_next` do."""
    matches = {
        State(i, o): _means_state(a, b)
        for i, source in enumerate(inputs)
        for o, result in enumerate(outputs)
        if source.names[0] != result.names[0]  # an input that is also an output never changes
        for a in source.names
        for b in result.names
        if source.shape == result.shape and _are_alike(a, b)
    }
    # With `audio_in` and `audio_out`, such names say nothing, and only the plain ones count.
    if any(state.input == 0 and not is_plain for state, is_plain in matches.items()):
        matches = {state: True for state, is_plain in matches.items() if is_plain}
    states = tuple(
        state
        for state in matches
        if sum(state.input == other.input or state.output == other.output for other in matches) == 1
    )
    return states if len(states) < len(inputs) else ()


def _are_alike(source: str, result: str) -> bool:
    ignored = _SIDE_WORDS | _TIME_WORDS
    before, after = ([w for w in _words(name) if w not in ignored] for name in (source, result))
    if before == ["key", "values", *after]:  # past_key_values.0.key and present.0.key
        return True
    return before == after and (_means_state(source, result) or any(map(str.isalpha, before)))


def _means_state(source: str, result: str) -> bool:
    return not (_STATE_WORDS | _TIME_WORDS).isdisjoint([*_words(source), *_words(result)])


def _words(name: str) -> list[str]:
    name = re.sub(r":\d+$", "", name)
    if name.lower().replace("_", "") in _SHORT_NAMES:
        return [_SHORT_NAMES[name.lower().replace("_", "")]]
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]
