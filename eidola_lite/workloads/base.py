"""What turns a function into a named workload that fits any machine."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from inspect import Parameter
from numbers import Real
from pathlib import Path
from typing import Any, ParamSpec, TypedDict, TypeVar

from eidola_lite import units
from eidola_lite.errors import InputError, located, quoted
from eidola_lite.profiles import Profile, Workload
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.noise import Noise
from eidola_lite.profiles.placement import PLACEMENTS, in_rank_order
from eidola_lite.profiles.profile import build_in
from eidola_lite.units import Quantity
from eidola_lite.units.arguments import GPUs, call_with, choice, gpu_list

P = ParamSpec("P")
Builder = Callable[[BuildContext], ProfileData]
Function = TypeVar("Function", bound=Callable[..., Any])
Keys = Mapping[str, Any]
"""A workload's arguments as the user gave them. A key that is None was not given."""

WORKLOADS: dict[str, Callable[..., Workload]] = {}


class Common(TypedDict, total=False):
    """What every workload takes.

    Args:
        gpus: Use only this many of the machine's GPUs.
        group: Use only these GPUs.
        placement: Which GPU each rank gets: `packed` node by node, `strided` over the nodes in turn, or `random`.
        skew: Each GPU starts late by a uniform random share of this time.
        jitter: Each compute phase varies by about this share: 0.1 is 10%.
        stragglers: Slow GPUs. `{3: 1.5}` or `"3@1.5"` makes GPU 3's compute take 1.5 times as long. Text may hold
            ranges, as in `"0..7@1.2"`.
        repeat: So many iterations, each with fresh noise.

    Returns:
        A workload, which `simulate` fits to a machine.
    """

    gpus: int
    group: GPUs
    placement: str
    skew: Quantity
    jitter: float
    stragglers: Mapping[int, float] | str
    repeat: int


def with_keys(keys: type, defaults: Mapping[str, Any]) -> Callable[[Function], Function]:
    """Show keys that several workloads share in the signature and the help of a function that takes them as `**keys`.

    `keys` is a TypedDict whose docstring describes the keys in `defaults`.
    """

    def add(function: Function) -> Function:
        own = [each for each in inspect.signature(function).parameters.values() if each.kind != each.VAR_KEYWORD]
        shared = [Parameter(name, Parameter.KEYWORD_ONLY, default=value) for name, value in defaults.items()]
        function.__signature__ = inspect.Signature(own + shared, return_annotation="Workload")  # type: ignore[attr-defined]
        about, _, example = inspect.cleandoc(function.__doc__ or "").partition("Example:")
        described = inspect.cleandoc(keys.__doc__ or "").partition("Args:")[2]
        function.__doc__ = f"{about.rstrip()}{described}\n\nExample:{example}"
        return function

    return add


def workload(function: Callable[P, Builder]) -> Callable[P, Workload]:
    """Make a named workload of a function that checks its own arguments and returns a builder.

    The `Common` arguments are handled here, so the function need only accept them.
    """
    names = function.__code__.co_varnames[: function.__code__.co_argcount]

    @with_keys(Common, dict.fromkeys(Common.__annotations__) | {"skew": 0, "jitter": 0, "repeat": 1})
    @functools.wraps(function)
    def factory(*args: P.args, **kwargs: P.kwargs) -> Workload:
        if len(args) > len(names) or kwargs.keys() & names[: len(args)]:
            function(*args, **kwargs)  # for Python's own TypeError
        return Parametric(function.__name__, dict(zip(names, args)) | kwargs)

    WORKLOADS[function.__name__] = factory
    return factory


def context_asked_for(keys: Keys, context: BuildContext) -> BuildContext:
    """The context with the GPUs that the keys `gpus`, `group` and `placement` give a workload, in its ranks' order."""
    count = count_of(keys, "gpus")
    if count and count > len(context.gpus):
        raise InputError(f"gpus is {count}, and the topology has {len(context.gpus)}")
    free = context.gpus
    if keys.get("group") is not None:
        context, free = replace(context, gpus=gpu_list(keys["group"], "group")), ()
    context.topology.network.check_gpus(context.gpus)
    if placement := choice_of(keys, "placement", PLACEMENTS):
        context, free = replace(context, gpus=in_rank_order(placement, context, count)), ()
    return replace(context, gpus=context.gpus[:count], free=free)


class FromFunction(Workload):
    """A user's function that returns a profile or a workload. It gets `topology` and `seed` if it names them."""

    def __init__(self, function: Callable[..., Any], arguments: dict[str, Any]) -> None:
        self._function, self._arguments = function, arguments
        self.name = getattr(function, "__name__", "function")

    def _build(self, context: BuildContext) -> ProfileData:
        if inspect.isgeneratorfunction(self._function):
            raise InputError(f"{self.name} is a program, and needs GPUs to run on, as in Profile({{0: {self.name}}})")
        context.draws["function"] += 1  # it may give other work each time
        wanted = inspect.signature(self._function).parameters
        offered = {"topology": context.topology, "seed": context.seed}
        with located(self.name):
            made = call_with(self._function, {key: offered[key] for key in offered if key in wanted} | self._arguments)
            if isinstance(made, Mapping):
                made = Profile(made, name=self.name)
            if not isinstance(made, Workload):
                raise InputError(f"the function must return a Profile or a workload, not {quoted(made)}")
        return build_in(made, context)


class Parametric(Workload):
    """A named workload and its arguments, which a sweep can vary."""

    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        self.name, self.arguments = name, arguments
        self._given = given = {
            key: value for key, value in arguments.items() if value is not None or key not in Common.__annotations__
        }
        with located(name):
            self._builder: Builder = call_with(WORKLOADS[name].__wrapped__, given, Common.__annotations__)  # type: ignore[attr-defined]
            self._noise = Noise(given.get("skew", 0), given.get("jitter", 0), given.get("stragglers"))
            choice_of(given, "placement", PLACEMENTS)
            if "group" in given:
                given["group"] = gpu_list(given["group"], "group")
            if count_of(given, "gpus") and "group" in given:
                raise InputError("give gpus or group, not both")
            if (times := units.whole(given.get("repeat", 1), "repeat", least=1)) > 1:
                self._iteration = Parametric(name, arguments | {"repeat": 1}), times

    def _build(self, context: BuildContext) -> ProfileData:
        if self._iteration:
            return replace(build_in(self._iteration[0].repeat(self._iteration[1]), context), spec=self._spec())
        with located(self.name):
            context = self._noise.announced_in(context.enter(self.name))
            context = context_asked_for(self._given, context)
            return replace(self._noise.apply(self._builder(context), context), name=self.name, spec=self._spec())

    def _without_noise(self, key: str) -> Workload:
        if not getattr(self._noise, key):
            return self
        return Parametric(self.name, {name: value for name, value in self.arguments.items() if name != key})

    def _spec(self) -> str | None:
        """None if an argument is an object that no text stands for."""
        texts = {key: _as_text(value) for key, value in self.arguments.items() if value is not None}
        if None in texts.values():
            return None
        return ":".join(filter(None, [self.name, ",".join(f"{key}={text}" for key, text in texts.items())]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Parametric, (self.name, self.arguments)

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={value!r}' for key, value in self.arguments.items())})"


def _as_text(value: Any) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        value = [f"{key}@{each}" for key, each in value.items()]
    if isinstance(value, list | tuple | range):
        return "+".join(map(str, value))
    return str(value) if isinstance(value, str | Real | Path) and "," not in str(value) else None


def some_bytes(value: Quantity, name: str = "bytes") -> float:
    size = units.size(value, name)
    if not size:
        raise InputError(f"{name} must be above zero")
    return size


def at_least_one(value: Quantity, name: str) -> int:
    return units.whole(value, name, least=1, most=2**40)


def count_of(keys: Keys, name: str) -> int | None:
    return None if keys.get(name) is None else at_least_one(keys[name], name)


def choice_of(keys: Keys, name: str, known: Iterable[str]) -> str | None:
    return None if keys.get(name) is None else choice(keys[name], name, known)


def item_bytes(dtype: str | None) -> int:
    """The size of one number. Without a type it has 16 bits."""
    return ITEM_BYTES[choice(dtype or "fp16", "dtype", ITEM_BYTES)]


ITEM_BYTES = {"fp32": 4, "fp16": 2, "bf16": 2, "fp8": 1}
