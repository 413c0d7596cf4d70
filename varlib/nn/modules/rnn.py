"""Recurrent layers and their cells."""

from collections.abc import Sequence
from typing import Any

from varlib import _varext as ops
from varlib._functions import _gru_step, _lstm_cell, _lstm_hidden
from varlib._support.mistakes import refuse_overrides, warn
from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.functional import linear
from varlib.nn.modules._parameters import DeviceOption, DTypeOption, add_parameter, draw_for_fan_in
from varlib.nn.modules._settings import settings, unusual_settings
from varlib.nn.modules.module import Module
from varlib.nn.utils import rnn as packing

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

State = tuple[Variable, ...]  # the hidden state, and for an LSTM the cell state too
_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


class _Recurrence(Module):
    """What a layer and its cell share. A step gets the input's and the hidden state's linear maps,
    so that a layer can map the inputs of all steps at once."""

    _gates: int
    _state_parts = 1

    def _next_state(self, from_input: Variable, from_hidden: Variable, state: State) -> State:
        raise NotImplementedError

    def _add_weights(
        self,
        suffix: str,
        gates: int,
        inputs: int,
        outputs: int,
        device: DeviceOption,
        dtype: DTypeOption,
    ) -> None:
        rows = gates * self.hidden_size
        shapes = {"weight_ih": [rows, inputs], "weight_hh": [rows, outputs]}
        for name, shape in (
            shapes | ({"bias_ih": [rows], "bias_hh": [rows]} if self.bias else {})
        ).items():
            add_parameter(self, name + suffix, shape, device, dtype)

    def _linear_map(self, weight: str, bias: str) -> tuple[Variable, Variable | None]:
        return getattr(self, weight), getattr(self, bias) if self.bias else None

    def _first_state(self, given: Any, input: Variable, shapes: list[tuple[int, ...]]) -> State:
        if input.size(-1) != self.input_size:
            raise RuntimeError(
                f"{self._get_name()}: expected {self.input_size} features, not {input.shape}"
            )
        if given is None:
            return tuple(map(input.new_zeros, shapes))
        state = (given,) if isinstance(given, Variable) else tuple(given)
        if [part.shape for part in state] != shapes:
            found = [tuple(part.shape) for part in state]
            raise RuntimeError(
                f"{self._get_name()}: expected a state of shapes {shapes}, not {found}"
            )
        return state

    def _unpacked(self, state: State) -> Any:
        return state if self._state_parts > 1 else state[0]

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly from within 1 / sqrt(hidden_size) of zero."""
        draw_for_fan_in(self.hidden_size, self.parameters())


class _Elman(_Recurrence):
    _gates = 1

    def _set_nonlinearity(self, nonlinearity: str) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"the nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
        self.nonlinearity = nonlinearity

    def _next_state(self, from_input: Variable, from_hidden: Variable, state: State) -> State:
        total = from_input + from_hidden
        if self.nonlinearity == "tanh":
            return (total.tanh(),)
        if self.nonlinearity != "relu":
            raise RuntimeError(f"{self._get_name()}: no nonlinearity {self.nonlinearity!r}")
        return (total.relu(),)


class _Gated(_Recurrence):
    _gates = 3

    def _next_state(self, from_input: Variable, from_hidden: Variable, state: State) -> State:
        return (_gru_step(from_input, from_hidden, state[0]),)


class _LongShortTerm(_Recurrence):
    _gates, _state_parts = 4, 2

    def _next_state(self, from_input: Variable, from_hidden: Variable, state: State) -> State:
        gates = from_input + from_hidden
        cell = _lstm_cell(gates, state[1])
        return _lstm_hidden(gates, cell), cell


class RNNCellBase(_Recurrence):
    """The parameters of a cell that has ``num_chunks`` gates."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self._add_weights("", num_chunks, input_size, hidden_size, device, dtype)
        if not bias:
            self.register_parameter("bias_ih", None)
            self.register_parameter("bias_hh", None)
        self.reset_parameters()

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}{unusual_settings(self, {'bias': True})}"


class _Cell(RNNCellBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, self._gates, device, dtype)

    def forward(self, input: Variable, hx: Any = None) -> Any:
        if input.ndim not in (1, 2):
            raise ValueError(f"{self._get_name()}: expected 1 or 2 dimensions, not {input.shape}")
        shape = (len(input), self.hidden_size) if input.ndim == 2 else (self.hidden_size,)
        state = self._first_state(hx, input, [shape] * self._state_parts)
        from_input = linear(input, self.weight_ih, self.bias_ih)
        from_hidden = linear(state[0], self.weight_hh, self.bias_hh)
        return self._unpacked(self._next_state(from_input, from_hidden, state))


class RNNCell(_Elman, _Cell):
    """One step of an RNN."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        self._set_nonlinearity(nonlinearity)
        super().__init__(input_size, hidden_size, bias, device, dtype)

    def extra_repr(self) -> str:
        return super().extra_repr() + unusual_settings(self, {"nonlinearity": "tanh"})


class GRUCell(_Gated, _Cell):
    """One step of a GRU."""


class LSTMCell(_LongShortTerm, _Cell):
    """One step of an LSTM. Its state is the pair (hidden, cell)."""


class RNNBase(_Recurrence):
    """The parameters of an RNN, a GRU or an LSTM, by its ``mode``."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        # Each of these is most likely an argument in the wrong position.
        if not isinstance(bias, bool) or not isinstance(batch_first, bool):
            raise TypeError(f"{self._get_name()}: {bias=} and {batch_first=} must be bools")
        if isinstance(dropout, bool):
            raise ValueError(f"{self._get_name()}: dropout must be a chance, not {dropout}")
        if mode not in _GATES:
            raise ValueError(
                f"{self._get_name()}: the mode must be one of {[*_GATES]}, not {mode!r}"
            )
        self.mode = mode
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, float(dropout)
        self.bidirectional, self.proj_size = bidirectional, proj_size
        self._check_settings()
        outputs = proj_size or hidden_size
        for layer in range(num_layers):
            for suffix in self._suffixes(layer):
                inputs = outputs * len(self._suffixes(0)) if layer else input_size
                self._add_weights(suffix, _GATES[mode], inputs, outputs, device, dtype)
                if proj_size:
                    add_parameter(
                        self, f"weight_hr{suffix}", (proj_size, hidden_size), device, dtype
                    )
        self.reset_parameters()

    def _check_settings(self) -> None:
        name = self._get_name()
        sizes = self.input_size, self.hidden_size, self.num_layers
        if min(sizes) <= 0 or not 0 <= self.dropout <= 1:
            shown = settings(self, "input_size", "hidden_size", "num_layers", "dropout")
            raise ValueError(f"{name}: bad {shown}")
        if self.proj_size and (self.mode != "LSTM" or not 0 < self.proj_size < self.hidden_size):
            raise ValueError(f"{name}: proj_size={self.proj_size} needs an LSTM of greater size")
        if self.dropout and self.num_layers == 1:
            warn(f"{name}: dropout acts between layers, and there is only one")

    def _suffixes(self, layer: int) -> list[str]:
        suffix = f"_l{layer}"
        return [suffix, suffix + "_reverse"] if self.bidirectional else [suffix]

    @property
    def _all_weights(self) -> list[list[str]]:
        kinds = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * self.bias]
        kinds += ["weight_hr"] if self.proj_size else []
        suffixes = [each for layer in range(self.num_layers) for each in self._suffixes(layer)]
        return [[kind + suffix for kind in kinds] for suffix in suffixes]

    @property
    def _flat_weights_names(self) -> list[str]:
        return [name for names in self._all_weights for name in names]

    @property
    def all_weights(self) -> list[list[Variable]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def flatten_parameters(self) -> None:
        """Does nothing, since no kernel here needs the weights in one block."""

    def extra_repr(self) -> str:
        usual = {"proj_size": 0, "num_layers": 1, "bias": True, "batch_first": False}
        usual |= {"dropout": 0, "bidirectional": False}
        return f"{self.input_size}, {self.hidden_size}{unusual_settings(self, usual)}"


class _Layer(RNNBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        options = bias, batch_first, dropout, bidirectional, proj_size, device, dtype
        super().__init__(self.mode, input_size, hidden_size, num_layers, *options)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        checks = "check_input check_forward_args check_hidden_size"
        sizes = "get_expected_hidden_size get_expected_cell_size"
        refuse_overrides(cls, _Layer, "forward", f"{checks} {sizes} permute_hidden")

    def _run_direction(
        self, suffix: str, sequence: Variable, state: State, sizes: list[int] | None
    ) -> tuple[Variable, State]:
        """One direction of one layer. `sizes` has the batch of each step, if they are packed."""
        reverse = "reverse" in suffix
        weight, bias = self._linear_map("weight_ih" + suffix, "bias_ih" + suffix)
        mapped = linear(sequence, weight, bias)
        weight, bias = self._linear_map("weight_hh" + suffix, "bias_hh" + suffix)
        steps = mapped.split(sizes) if sizes else mapped.unbind()
        outputs, resting = [], state
        for from_input in steps[::-1] if reverse else steps:
            if sizes and len(from_input) != len(state[0]):
                resting = _overlaid(state, resting)
                state = _indexed(resting, slice(len(from_input)))
            state = self._next_state(from_input, linear(state[0], weight, bias), state)
            if self.proj_size:
                state = linear(state[0], getattr(self, "weight_hr" + suffix)), state[1]
            outputs.append(state[0])
        if reverse:
            outputs.reverse()
        if sizes:
            return ops.cat(outputs), _overlaid(state, resting)
        return ops.stack(outputs), state

    def _run(
        self, sequence: Variable, first: State, sizes: list[int] | None
    ) -> tuple[Variable, State]:
        finals: list[State] = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                sequence = functional.dropout(sequence, self.dropout, self.training)
            outputs = []
            for suffix in self._suffixes(layer):
                state = _indexed(first, len(finals))
                output, final = self._run_direction(suffix, sequence, state, sizes)
                outputs.append(output)
                finals.append(final)
            sequence = ops.cat(outputs, -1) if self.bidirectional else outputs[0]
        return sequence, tuple(map(ops.stack, zip(*finals)))  # noqa: B905 (strict is slow)

    def _state_shapes(self, batch: Sequence[int]) -> list[tuple[int, ...]]:
        count = self.num_layers * (2 if self.bidirectional else 1)
        hidden = (count, *batch, self.proj_size or self.hidden_size)
        return [hidden] if self._state_parts == 1 else [hidden, (count, *batch, self.hidden_size)]

    def _run_packed(
        self, packed: packing.PackedSequence, hx: Any
    ) -> tuple[packing.PackedSequence, Any]:
        sizes = packed.batch_sizes.tolist()
        if packed.data.ndim != 2 or not sizes:
            raise RuntimeError(
                f"{self._get_name()}: cannot run on packed data of {packed.data.shape}"
            )
        first = self._first_state(hx, packed.data, self._state_shapes(sizes[:1]))
        data, state = self._run(packed.data, _reordered(first, packed.sorted_indices), sizes)
        return packed._replace(data=data), self._unpacked(
            _reordered(state, packed.unsorted_indices)
        )

    def forward(self, input: Variable | packing.PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at each step, and the final state of each layer and direction."""
        if isinstance(input, packing.PackedSequence):
            return self._run_packed(input, hx)
        if input.ndim not in (2, 3):
            raise ValueError(f"{self._get_name()}: expected 2 or 3 dimensions, not {input.shape}")
        swaps = self.batch_first and input.ndim == 3
        sequence = input.transpose(0, 1) if swaps else input
        if len(sequence) == 0:
            raise RuntimeError(f"{self._get_name()}: the sequence is empty")
        batch = (sequence.size(1),) if input.ndim == 3 else ()
        first = self._first_state(hx, input, self._state_shapes(batch))
        sequence, state = self._run(sequence, first, None)
        return sequence.transpose(0, 1) if swaps else sequence, self._unpacked(state)


def _indexed(state: State, index: int | slice) -> State:
    return (state[0][index],) if len(state) == 1 else (state[0][index], state[1][index])


def _overlaid(state: State, resting: State) -> State:
    """The state of the sequences that are running, then that of the shorter ones."""
    return tuple(ops.cat([new, old[len(new) :]]) for new, old in zip(state, resting, strict=True))


def _reordered(state: State, order: Variable | None) -> State:
    return state if order is None else tuple(part.index_select(1, order) for part in state)


class RNN(_Elman, _Layer):
    """Layers of ``h = nonlinearity(W_ih x + b_ih + W_hh h + b_hh)`` along a sequence."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self._set_nonlinearity(nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)

    @property
    def mode(self) -> str:
        """The nonlinearity again, as "RNN_TANH" or "RNN_RELU"."""
        return f"RNN_{self.nonlinearity.upper()}"

    @mode.setter
    def mode(self, mode: str) -> None:
        self._set_nonlinearity(mode.removeprefix("RNN_").lower())


class GRU(_Gated, _Layer):
    """Layers of gated recurrent units (Cho and others, 2014) along a sequence."""

    mode = "GRU"


class LSTM(_LongShortTerm, _Layer):
    """Layers of long short-term memory along a sequence. The state is the pair (hidden, cell)."""

    mode = "LSTM"
