"""The symbolic tensors that a forward function works on."""

from collections.abc import Sequence
from numbers import Number
from operator import index
from types import EllipsisType
from typing import Any, NoReturn, TypeAlias

from foveal import _core
from foveal._arrays import Array, Floats, as_floats

Axes: TypeAlias = int | Sequence[int]
Operand: TypeAlias = "Value | Array"
_Key: TypeAlias = int | slice | EllipsisType | None


def manual_seed(seed: int) -> None:
    """Seeds the weights of the layers that this thread builds next. The seed starts at 0."""
    _core.manual_seed(seed)


def _flat(numbers: Sequence[Axes]) -> list[int]:
    """Takes f(1, 2) and f((1, 2)) alike."""
    return [index(each) for number in numbers for each in (number if isinstance(number, Sequence) else (number,))]


def node_of(operand: Operand) -> _core.Value:
    return operand._node() if isinstance(operand, Value) else _core.constant(as_floats(operand))


class Value:
    """A tensor that is not computed yet. It is valid only inside the call of `forward` that made it.

    Operations check their shapes and record themselves. Arithmetic broadcasts as in NumPy, and takes numbers and
    arrays as constants. Negative axes count from the end.
    """

    # Makes `array * value` ask the value.
    __array_ufunc__ = None

    def __init__(self, node: _core.Value) -> None:
        self._recorded = node

    def _node(self) -> _core.Value:
        return self._recorded

    def __bool__(self) -> NoReturn:
        raise TypeError("a Value has no contents while forward is traced. Branch on its shape instead")

    def __eq__(self, other: object) -> bool:
        """By identity. A number raises, or a branch on `x.sum() == 0` would quietly go one way."""
        return bool(self) if isinstance(other, Number) else self is other

    __hash__ = object.__hash__

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a Value has no contents while forward is traced. Use its own methods instead of NumPy's")

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return tuple(self._node().shape())

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def reshape(self, *shape: Axes) -> "Value":
        """One size may be -1, which stands for whatever remains."""
        return Value(self._node().reshape(_flat(shape)))

    def flatten(self, start: int = 0) -> "Value":
        """Joins the axes from `start` on."""
        return self.reshape(*self.shape[:start], -1)

    def permute(self, *order: Axes) -> "Value":
        """Axis i of the result is axis order[i] of this value."""
        return Value(self._node().permute(_flat(order)))

    def broadcast_to(self, *shape: Axes) -> "Value":
        """Repeats the axes of size 1, and adds axes in front."""
        return Value(self._node().broadcast_to(_flat(shape)))

    def __getitem__(self, keys: _Key | tuple[_Key, ...]) -> "Value":
        """NumPy's basic indexing, with steps of 1."""
        keys = keys if isinstance(keys, tuple) else (keys,)
        unnamed = self.ndim - sum(key is not None and key is not ... for key in keys)
        if unnamed < 0 or sum(key is ... for key in keys) > 1:
            raise IndexError(f"too many indices for a value of shape {list(self.shape)}")
        node, axis = self._node(), 0
        for key in keys:
            shape = node.shape()
            if key is ...:
                axis += unnamed
            elif key is None:
                node, axis = node.reshape([*shape[:axis], 1, *shape[axis:]]), axis + 1
            elif isinstance(key, slice):
                begin, end, step = key.indices(shape[axis])
                if step != 1:
                    raise ValueError(f"a Value can be sliced only in steps of 1, not {step}")
                node, axis = node.slice(axis, begin, end), axis + 1
            else:
                node = node.select(axis, range(shape[axis])[key])
        return Value(node)

    def _axes(self, axes: Axes | None) -> list[int]:
        return _flat([range(self.ndim) if axes is None else axes])

    def sum(self, axis: Axes | None = None, keepdims: bool = False) -> "Value":
        """Over these axes, or all."""
        return Value(self._node().sum(self._axes(axis), keepdims))

    def mean(self, axis: Axes | None = None, keepdims: bool = False) -> "Value":
        """Over these axes, or all."""
        return Value(self._node().mean(self._axes(axis), keepdims))

    def softmax(self) -> "Value":
        """Along the last axis."""
        return Value(self._node().softmax())

    def log_softmax(self) -> "Value":
        """Along the last axis."""
        return Value(self._node().log_softmax())

    def dropout(self, rate: float) -> "Value":
        """In training, zeroes this share of the elements and scales the rest up to match."""
        return Value(self._node().dropout(rate))

    def drop_path(self, rate: float) -> "Value":
        """Stochastic depth: `dropout` for whole samples of a residual branch."""
        return Value(self._node().drop_path(rate))

    def _apply(self, function: _core.Function) -> "Value":
        return Value(self._node().apply(function))

    def relu(self) -> "Value":
        """max(x, 0)."""
        return self._apply(_core.Function.relu)

    def gelu(self) -> "Value":
        """x Φ(x), by erf."""
        return self._apply(_core.Function.gelu)

    def silu(self) -> "Value":
        """x sigmoid(x)."""
        return self._apply(_core.Function.silu)

    def sigmoid(self) -> "Value":
        """1 / (1 + exp(−x))."""
        return self._apply(_core.Function.sigmoid)

    def tanh(self) -> "Value":
        """The hyperbolic tangent."""
        return self._apply(_core.Function.tanh)

    def softplus(self) -> "Value":
        """log(1 + exp(x))."""
        return self._apply(_core.Function.softplus)

    def sqrt(self) -> "Value":
        """√x."""
        return self._apply(_core.Function.sqrt)

    def abs(self) -> "Value":
        """|x|."""
        return self._apply(_core.Function.abs)

    def square(self) -> "Value":
        """x²."""
        return self._apply(_core.Function.square)

    def __add__(self, other: Operand) -> "Value":
        return Value(self._node().add(node_of(other)))

    def __sub__(self, other: Operand) -> "Value":
        return Value(self._node().subtract(node_of(other)))

    def __mul__(self, other: Operand) -> "Value":
        return Value(self._node().multiply(node_of(other)))

    def __truediv__(self, other: Operand) -> "Value":
        return Value(self._node().divide(node_of(other)))

    def __rsub__(self, other: Array) -> "Value":
        return Value(node_of(other)) - self

    def __rtruediv__(self, other: Array) -> "Value":
        return Value(node_of(other)) / self

    def __neg__(self) -> "Value":
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__
    __abs__ = abs


class Parameter(Value):
    """Weights that a module owns and `fit` trains, starting from a copy of `values`. In `forward` it is a Value."""

    def __init__(self, values: Array) -> None:
        self._native = _core.Parameter(as_floats(values))

    def _node(self) -> _core.Value:
        return self._native.read()

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameter, (self.numpy(),)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return tuple(self._native.shape())

    def numpy(self) -> Floats:
        """A copy of the current values."""
        return self._native.values()


def concat(parts: Sequence[Operand], axis: int) -> Value:
    """Joins values along an axis that they have."""
    return Value(_core.concat([node_of(part) for part in parts], axis))


def linear(x: Value, weight: Operand, bias: "Operand | None" = None) -> Value:
    """x [..., in] times the transpose of weight [out, in], plus bias [out]."""
    return Value(_core.linear(node_of(x), node_of(weight), None if bias is None else node_of(bias)))


def attention(q: Value, k: Value, v: Value, heads: int = 1) -> Value:
    """softmax(Q Kᵀ / √(key width / heads)) V over [batch, tokens, width], with the heads side by side."""
    return Value(_core.attention(node_of(q), node_of(k), node_of(v), heads))
