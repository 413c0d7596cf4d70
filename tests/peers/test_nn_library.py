"""Resampling, random layers, packed sequences, lazy modules and parametrizations, from one seed."""

import itertools
import warnings

import numpy as np
import pytest
import torch
from nn.layer_cases import CASES, weighted_total

import varlib


def tensors_in(lib, value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (tuple, list)):
        return [x for part in value for x in tensors_in(lib, part)]
    return [value] if isinstance(value, lib.Tensor) else []


def observe(lib, program):
    """The program's Variables, their gradients for each `x(...)` in it, and the next draw."""
    lib.manual_seed(0)
    leaves = []

    def x(*shape):
        leaves.append(lib.randn(shape, dtype=lib.float64, requires_grad=True))
        return leaves[-1]

    names = {"lib": lib, "nn": lib.nn, "F": lib.nn.functional, "U": lib.nn.utils, "x": x}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        value = eval(program, names) if isinstance(program, str) else program(lib, x)
    results = tensors_in(lib, value)
    smooth = tuple(y for y in results if y.requires_grad)
    if smooth and leaves:
        results += lib.autograd.grad(weighted_total(lib, smooth), leaves, materialize_grads=True)
    keys = list(value) if isinstance(value, dict) else None
    return keys, [y.detach().numpy() for y in (*results, lib.rand(1))]


def check(program, tolerance=1e-9):
    (keys, ours), (wanted_keys, theirs) = observe(varlib, program), observe(torch, program)
    assert keys == wanted_keys
    for got, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=program, strict=True)


@pytest.mark.parametrize("expression", CASES)
def test_first_values(expression):
    check(f"{expression}.state_dict()", 1e-6)


@pytest.mark.parametrize(
    ("mode", "shape", "options"),
    [
        *[(mode, (1, 2, 7), [""]) for mode in ("nearest", "nearest-exact", "area")],
        ("nearest", (1, 1, 3, 5), [""]),
        ("linear", (1, 2, 7), ["", "align_corners=True"]),
        ("trilinear", (1, 1, 3, 4, 5), ["", "align_corners=True"]),
        *[
            (mode, (1, 2, 7, 4), ["", "align_corners=True", "antialias=True"])
            for mode in ("bilinear", "bicubic")
        ],
        ("lanczos", (1, 2, 9, 4), ["antialias=True"]),
    ],
)
def test_interpolate(mode, shape, options):
    sizes = ["1", "3", "4", "11", "None, 0.6", "None, 2", "None, 1.7"]
    sizes += ["None, 1.7, recompute_scale_factor=True"]
    for size, option in itertools.product(sizes, options):
        check(f"F.interpolate(x{shape}, {size}, mode={mode!r}, {option})")


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligned", [False, True])
def test_grid_sample(mode, padding, aligned):
    operands = ["x(2, 2, 3, 4), x(2, 5, 3, 2) * 2", "x(1, 1, 1, 2), x(1, 4, 4, 2)"]
    operands += [] if mode == "bicubic" else ["x(1, 2, 2, 3, 4), x(1, 3, 2, 4, 3)"]
    for each in operands:
        check(f"F.grid_sample({each}, {mode!r}, {padding!r}, {aligned})")


@pytest.mark.parametrize(
    "program",
    [
        "F.affine_grid(x(2, 2, 3), (2, 1, 3, 4), False)",
        "F.affine_grid(x(1, 3, 4), (1, 1, 2, 1, 4), True)",
        "F.interpolate(x(1, 1, 26), 22).data, F.interpolate(x(1, 1, 1, 26), (1, 22)).data",
        "lib.dropout(x(9), p=0.5, train=True), lib.alpha_dropout(x(9), 0.5, train=True)",
        "lib.feature_alpha_dropout(x(3, 3), 0.5, train=True)",
        "F.rrelu(x(3, 7), 0.1, 0.6, True)",
        "F.rrelu_(x(3, 7).t() * 1, training=True)",
        "F.alpha_dropout(x(3, 7), 0.3, True)",
        "F.alpha_dropout(x(3, 7), 1.0, True)",
        "F.feature_alpha_dropout(x(3, 4, 2) * 1, 0.4, True, True)",
        "F.fractional_max_pool2d(x(2, 2, 7, 9), (2, 3), (4, 5), return_indices=True)",
        "F.fractional_max_pool3d(x(2, 5, 6, 7), 2, output_ratio=0.5, return_indices=True)",
        "F.lp_pool2d(x(2, 4, 4), float('inf'), 2), F.lp_pool1d(x(2, 4), -float('inf'), 2)",
        "F.fold(x(2, 12, 12), (4, 5), (2, 3), (2, 1), 1, (1, 2))",
        "F.ctc_loss(x(5, 3, 4), lib.tensor([1, 1, 2, 3]), [5, 3, 4], [3, 0, 1], reduction='none')",
        "F.ctc_loss(x(3, 2, 4), lib.tensor([[1, 1, 1], [2, 0, 9]]), (3, 3), (3, 2), 3, "
        "'sum', True)",
        "F.linear_cross_entropy(x(2, 3), x(4, 2, 3), lib.tensor([[0, 3], [1, 1]]), "
        "linear_bias=x(4, 2))",
        "F.multi_head_attention_forward(x(3, 2, 4), x(5, 2, 4), x(5, 2, 4), 4, 2, x(12, 4), x(12), "
        "None, None, True, 0.3, x(4, 4), x(4), static_k=x(4, 5, 2))",
        "nn.ConvTranspose2d(2, 1, 2, 3).double()(x(2, 2, 2), (6, 7))",
        "nn.Transformer(4, 2, 1, 1, 5).double()(x(3, 2, 4), x(4, 2, 4))",
        "nn.Transformer.generate_square_subsequent_mask(3)",
        "[(m := nn.AdaptiveLogSoftmaxWithLoss(8, 6, [2, 4], 2).double()).log_prob(x(5, 8)), "
        "m.predict(x(5, 8)), m(x(8), lib.tensor(3))]",
        "nn.init.dirac_(lib.ones(4, 3, 3, 2), 2), nn.init.sparse_(lib.ones(5, 3).double(), 0.3)",
        "U.get_total_norm([x(2), x(3)], 3.0)",
        "U.skip_init(nn.Linear, 2, 3).reset_parameters()",
        "U.rnn.pad_sequence([x(2, 3), x(0, 3), x(3, 3)], True, 7.0, 'left')",
        "U.rnn.pack_padded_sequence(x(4, 5, 2), [2, 4, 2, 3], True, False)",
        "U.rnn.pad_packed_sequence(U.rnn.pack_sequence([x(2), x(3), x(1)], False), True, -1.0, 5)",
        "U.rnn.unpack_sequence(U.rnn.pack_sequence([x(3, 2), x(1, 2)]))",
        "nn.LSTM(2, 3, 2, dropout=0.5, bidirectional=True, proj_size=1).double()"
        "(U.rnn.pack_sequence([x(2, 2), x(4, 2), x(1, 2)], False), (x(4, 3, 1), x(4, 3, 3)))",
        "nn.GRU(2, 3).double()(U.rnn.pack_sequence([x(3, 2), x(3, 2), x(1, 2)]))",
    ],
)
def test_program(program):
    check(program, 1e-6)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        ("nn.LazyLinear(2)", (3, 4)),
        ("nn.LazyConv1d(4, 2, groups=2)", (6, 3)),
        ("nn.LazyConvTranspose2d(3, 2, 2, bias=False)", (1, 2, 2, 2)),
        ("nn.LazyBatchNorm1d()", (4, 3)),
        ("nn.LazyInstanceNorm2d()", (2, 3, 2, 2)),
        *[
            (f"U.{kind}({layer}.double(), {options})", (2, 3))
            for kind in ("weight_norm", "parametrizations.weight_norm")
            for layer, options in [("nn.Linear(3, 2)", ""), ("nn.Conv1d(2, 2, 2)", "dim=None")]
        ],
        *[
            (f"U.{kind}({layer}.double(), {options})", (2, 3))
            for kind in ("spectral_norm", "parametrizations.spectral_norm")
            for layer, options in [
                ("nn.Linear(3, 4)", ""),
                ("nn.ConvTranspose1d(2, 3, 2)", "'weight', 2"),
            ]
        ],
        *[
            (
                f"U.parametrizations.orthogonal(nn.Linear(3, {rows}).double(), 'weight', {how})",
                (2, 3),
            )
            for rows in (2, 3, 5)
            for how in (
                "None",
                "'cayley'",
                "'matrix_exp', use_trivialization=False",
                "'householder', use_trivialization=False",
            )
        ],
    ],
)
def test_training(layer, shape):
    def program(lib, x):
        net = eval(layer, {"nn": lib.nn, "U": lib.nn.utils}).double()
        texts.append(repr(net))
        for _ in range(2):
            net(x(*shape)).sin().sum().backward()
            lib.optim.SGD(net.parameters(), 0.1).step()
        texts.append(repr(net))
        return {"result": net(x(*shape)), **net.state_dict()}

    texts = []
    check(program, 1e-6)
    assert texts[:2] == texts[2:]
