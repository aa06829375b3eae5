"""The base of every layer and network."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, overload

from foveal import _core
from foveal._arrays import Array, Floats, as_floats
from foveal._inputs import PathLike
from foveal._options import Device, engine
from foveal._value import Parameter, Value, node_of

#: A parameter's dotted name, the parameter, and whether it is a statistic.
Entry = tuple[str, _core.Parameter, bool]


def _members(name: str, value: object, seen: set[int]) -> Iterator[tuple[str, "Module | Parameter"]]:
    """The modules and parameters in and under `value`. One that is reached twice goes by its first name."""
    if not isinstance(value, Module | Parameter | list | tuple | dict) or id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, Module | Parameter):
        yield name, value
    if not isinstance(value, Parameter):
        inner = vars(value) if isinstance(value, Module) else value
        for key, child in list(inner.items() if isinstance(inner, dict) else enumerate(inner)):
            yield from _members(f"{name}.{key}" if name else str(key), child, seen)


class Module:
    """A layer or a network. Subclass it, keep layers and parameters in attributes, and write `forward`.

    Attributes may also hold lists, tuples and dicts of those. `forward` runs once for each input shape, and again
    after an attribute is set or the weights change.
    """

    # Outside the instance's dict, which is what gets searched, copied and pickled.
    __slots__ = ("__dict__", "__weakref__", "_compiled", "_traced")
    _compiled: tuple[int, dict[tuple[int, int, Device], _core.Program]]
    #: Counts the attributes that were set on modules after they were traced. Each may outdate any program.
    _edits: ClassVar[int] = 0

    def forward(self, x: Value) -> Value:
        """What the module computes, written with layers and the methods of Value."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    @overload
    def __call__(self, x: Value) -> Value: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, x: Array, *, precision: int = 32, threads: int = 0, device: Device = "cpu") -> Floats: ...
    def __call__(
        self, x: Value | Array, *, precision: int = 32, threads: int = 0, device: Device = "cpu"
    ) -> Value | Floats:
        """Runs the module on an array, in evaluation mode. Inside `forward`, it takes and gives a Value."""
        if isinstance(x, Value):
            return self.forward(x)
        current = hasattr(self, "_compiled") and self._compiled[0] == Module._edits
        programs = self._compiled[1] if current else {}
        settings = (precision, threads, device)
        if settings not in programs:
            programs[settings] = self._compose().compile(engine(*settings))
        output = programs[settings].run(as_floats(x))
        object.__setattr__(self, "_compiled", (Module._edits, programs))
        return output

    def __setattr__(self, name: str, value: object) -> None:
        Module._edits += hasattr(self, "_traced")
        object.__setattr__(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self).copy()

    def parameter_count(self) -> int:
        """The number of trainable values, which leaves out BatchNorm's statistics."""
        return self._compose().parameter_count()

    def state_dict(self) -> dict[str, Floats]:
        """A copy of every parameter and statistic, by dotted name."""
        return {name: parameter.values() for name, parameter, _ in self._entries()}

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        """Raises ValueError, changing nothing, unless the names and shapes are those of `state_dict`.

        PyTorch's `num_batches_tracked` is ignored.
        """
        names = (name for name in state if name.rpartition(".")[2] != "num_batches_tracked")
        self._compose().load_state({name: as_floats(state[name]) for name in names})

    def save_weights(self, file: PathLike) -> None:
        """Writes `state_dict` as a safetensors file, which takes its name only once it is complete."""
        self._compose().save(file)

    def load_weights(self, file: PathLike) -> None:
        """As `load_state_dict`, from such a file."""
        self._compose().load(file)

    def _own_entries(self) -> list[Entry]:
        """Those that no attribute holds."""
        return []

    def _entries(self) -> list[Entry]:
        entries = []
        for path, member in _members("", self, set()):
            if isinstance(member, Parameter):
                entries.append((path, member._native, False))
            else:
                prefix = path and f"{path}."
                entries += [(prefix + name, weights, statistic) for name, weights, statistic in member._own_entries()]
        return entries

    def _compose(self) -> _core.Module:
        """The library's view of this module as it is now. The caller keeps this module alive."""
        # The collector cannot see a cycle that leads through compiled code.
        module = weakref.proxy(self)
        return _core.compose(type(self).__name__, self._entries(), lambda x: module._trace(x))

    def _trace(self, x: _core.Value) -> _core.Value:
        for _, member in _members("", self, set()):
            if isinstance(member, Module):
                object.__setattr__(member, "_traced", True)
        output = self.forward(Value(x))
        if not isinstance(output, Value):
            raise TypeError(f"{type(self).__name__}.forward must return a Value, not {type(output).__name__}")
        return node_of(output)


class Sequential(Module):
    """Calls each step on the last one's result. A step is a module, or a function such as `foveal.Value.relu`."""

    def __init__(self, *steps: Callable[[Value], Value]) -> None:
        # As attributes, their parameters get PyTorch's names, such as "0.weight".
        vars(self).update({str(position): step for position, step in enumerate(steps)})

    def forward(self, x: Value) -> Value:
        """Each step in turn."""
        for name, step in vars(self).items():
            if name.isdigit():
                x = step(x)
        return x
