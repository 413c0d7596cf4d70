"""A way to build and call each layer, for any library that has PyTorch's `nn`."""

import numpy as np

CAUSAL = np.triu(np.ones((4, 4), bool), 1)
PADDING = np.array([[0, 0, 0, 1], [0, 0, 0, 0]], bool)
CLASSES = np.array([2, 0, 1, 2])
SIGNS = np.array([1.0, -1, -1, 1])
CHANCES = np.linspace(0.1, 0.9, 12).reshape(4, 3)

# The expression that builds the layer, and its arguments. A tuple of integers is the shape of a
# random input, a list becomes a tuple of inputs, and a dict at the end holds keywords.
CASES = {
    **{
        f"nn.{layer}": [(3, 4)]
        for layer in (
            "Identity(7)", "Linear(4, 2)", "Linear(4, 2, bias=False)", "ReLU()", "ReLU6()",
            "LeakyReLU(0.2)", "ELU(0.5)", "CELU(2.0)", "SELU()", "GELU()", "GELU('tanh')", "SiLU()",
            "Mish()", "Hardtanh(-0.5, 0.7)", "Threshold(0.1, 3.0)", "Softplus(2.0)", "Softsign()",
            "LogSigmoid()", "Sigmoid()", "Tanh()", "Softmax(0)", "Softmin(1)", "LogSoftmax(-1)",
            "GLU()", "Dropout(0.0)", "Dropout(0.9).eval()", "Flatten(0)", "Unflatten(1, (2, 2))",
            "LayerNorm(4)", "LayerNorm((3, 4), 1e-3, bias=False)", "BatchNorm1d(4)",
            "BatchNorm1d(4, momentum=None, affine=False)", "BatchNorm1d(4).eval()",
            "BatchNorm1d(4, track_running_stats=False).eval()", "RNNCell(4, 2)",
            "RNNCell(4, 2, False, 'relu')", "GRUCell(4, 2)", "LSTMCell(4, 2)", "GRU(4, 2)",
            "Hardsigmoid()", "Hardswish()", "Hardshrink(0.3)", "Softshrink()", "Tanhshrink()",
            "PReLU()", "PReLU(4, 0.1)", "RMSNorm(4)", "RMSNorm((3, 4), 1e-3, False)",
            "Sequential(nn.Linear(4, 4), nn.ReLU(True), nn.Sequential(nn.Linear(4, 1)))",
        )
    },
    **{
        f"nn.{layer}": [(2, 4, 7)]
        for layer in (
            "Conv1d(4, 2, 3)", "Conv1d(4, 6, 2, 2, 1, 2, 2, False)", "MaxPool1d(2)",
            "Conv1d(4, 2, 4, padding='same', padding_mode='circular')", "AvgPool1d(3, 2, 1)",
            "GroupNorm(2, 4)", "GroupNorm(1, 4, 1e-3, bias=False)", "Dropout1d(0.9).eval()",
            "AdaptiveAvgPool1d(3)", "RNN(7, 3, 2, 'relu', batch_first=True)",
            "GRU(7, 3, 2, bias=False, bidirectional=True)", "LSTM(7, 3)",
            "LSTM(7, 3, 2, batch_first=True, bidirectional=True, proj_size=2)",
        )
    },
    **{
        f"nn.{layer}": [(2, 2, 5, 6)]
        for layer in (
            "Conv2d(2, 3, 3, padding=1)", "AvgPool2d(2)", "Dropout2d(1.0)",
            "Conv2d(2, 2, (2, 3), (1, 2), (1, 2), padding_mode='reflect')",
            "MaxPool2d(2, ceil_mode=True)", "MaxPool2d(3, 1, 1, return_indices=True)",
            "AdaptiveAvgPool2d((2, None))", "AdaptiveAvgPool2d(1)", "BatchNorm2d(2, 1e-3, 0.3)",
        )
    },
    **{
        f"nn.{loss}": [(4, 3), CHANCES]
        for loss in (
            "MSELoss()", "L1Loss(reduction='sum')", "SmoothL1Loss(beta=0.5)",
            "KLDivLoss(reduction='batchmean')", "BCEWithLogitsLoss(pos_weight=lib.ones(3) * 2)",
            "CrossEntropyLoss()", "HuberLoss('none', 0.5)", "PoissonNLLLoss()",
            "CosineSimilarity(0)", "PairwiseDistance(3.0, keepdim=True)",
        )
    },
    **{
        f"nn.{layer}": [(2, 4, 5)]
        for layer in (
            "ConvTranspose1d(4, 6, 3, 2, 1, 1, 2, False, 2)", "AdaptiveMaxPool1d(3, True)",
            "LPPool1d(2, 2, ceil_mode=True)", "InstanceNorm1d(4, affine=True)", "ZeroPad1d((1, 2))",
            "ConstantPad1d(1, 2.5)", "ReflectionPad1d(2)", "ReplicationPad1d((3, 0))",
            "CircularPad1d(1)", "Upsample(scale_factor=1.5, mode='linear')", "ChannelShuffle(2)",
            "LocalResponseNorm(2, 0.5)", "RReLU().eval()", "AlphaDropout().eval()", "Softmax2d()",
            "FeatureAlphaDropout(0)", "Fold((2, 6), 2)", "InstanceNorm2d(2, 0.1, 0.3, True, True)",
        )
    },
    **{
        f"nn.{layer}": [(1, 4, 4, 6)]
        for layer in (
            "ConvTranspose2d(4, 1, (2, 1), 2)", "AdaptiveMaxPool2d((3, 4))", "LPPool2d(4, 2, 1)",
            "FractionalMaxPool2d(2, (2, 4), None, True, lib.arange(8).div(8).view(1, 4, 2))",
            "ZeroPad2d(1)", "ConstantPad2d((1, 0, 2, -1), 3.0)", "ReflectionPad2d(1)", "Unfold(2)",
            "ReplicationPad2d(1)", "CircularPad2d((1, 2, 0, 1))", "UpsamplingNearest2d((5, 4))",
            "UpsamplingBilinear2d(scale_factor=2)", "PixelShuffle(2)", "PixelUnshuffle(2)",
        )
    },
    **{
        f"nn.{layer}": [(2, 2, 3, 3, 4)]
        for layer in (
            "Conv3d(2, 1, 2)", "ConvTranspose3d(2, 1, 2)", "MaxPool3d(2)", "AvgPool3d(2, 1, 1)",
            "AdaptiveAvgPool3d(2)", "AdaptiveMaxPool3d((2, None, 3), True)", "LPPool3d(2, 2)",
            "FractionalMaxPool3d(1, None, 0.7, False, lib.arange(12).div(16).view(2, 2, 3))",
            "BatchNorm3d(2)", "InstanceNorm3d(2, track_running_stats=True).eval()", "ZeroPad3d(1)",
            "ConstantPad3d(1, 1)", "ReflectionPad3d(1)", "ReplicationPad3d(1)", "CircularPad3d(1)",
            "Dropout3d(0.0)", "SyncBatchNorm(2)",
        )
    },
    **{
        f"nn.MaxUnpool{n}d(2)": [(1, *[1] * (n - 1), 2), np.array([1, 2]).reshape(*[1] * n, 2)]
        for n in (1, 2, 3)
    },
    "nn.MarginRankingLoss(0.5)": [(4,), (4,), SIGNS],
    "nn.HingeEmbeddingLoss(2.0, reduction='none')": [(4,), SIGNS],
    "nn.CosineEmbeddingLoss(-0.5)": [(4, 3), (4, 3), SIGNS],
    "nn.SoftMarginLoss()": [(4,), SIGNS],
    "nn.MultiLabelSoftMarginLoss(lib.arange(3.0))": [(4, 3), CHANCES],
    "nn.MultiMarginLoss(2, 3.0, lib.arange(3.0))": [(4, 3), CLASSES],
    "nn.MultiLabelMarginLoss()": [(2, 4), np.array([[3, 0, -1, 1], [1, 1, 2, -1]])],
    "nn.TripletMarginLoss(2.0, 1.0, swap=True)": [(4, 3), (4, 3), (4, 3)],
    "nn.TripletMarginWithDistanceLoss()": [(4, 3), (4, 3), (4, 3)],
    "nn.CTCLoss()": [np.log(CHANCES), np.array([1, 2]), np.array(4), np.array(2)],
    "nn.LinearCrossEntropyLoss(2, 3, bias=True)": [(4, 2), CLASSES],
    "nn.AdaptiveLogSoftmaxWithLoss(4, 3, [1], 2.0)": [(4, 4), CLASSES],
    "nn.EmbeddingBag(3, 2, padding_idx=1)": [CLASSES, np.array([0, 0, 3])],
    "nn.EmbeddingBag(3, 2, mode='max')": [CLASSES.reshape(2, 2)],
    "nn.EmbeddingBag(3, 2, mode='sum', include_last_offset=True)": [
        CLASSES, np.array([0, 1, 4]), (4,),
    ],
    "nn.TransformerDecoderLayer(4, 2, 5, 0.0, norm_first=True)": [(4, 2, 4), (3, 2, 4), CAUSAL],
    "nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 5, 0.0), 2)": [(4, 4), (3, 4), CAUSAL],
    "nn.Transformer(4, 2, 1, 1, 5, 0.0, batch_first=True)": [
        (2, 4, 4), (2, 4, 4), {"tgt_mask": CAUSAL, "memory_key_padding_mask": PADDING},
    ],
    "nn.BCELoss(lib.ones(3) / 2)": [CHANCES[::-1].copy(), CHANCES],
    "nn.PoissonNLLLoss(False, True, reduction='none')": [CHANCES, np.arange(12.0).reshape(4, 3)],
    "nn.GaussianNLLLoss(full=True, eps=0.3)": [(4, 3), (4, 3), CHANCES],
    "nn.Bilinear(3, 4, 2)": [(2, 5, 3), (2, 5, 4)],
    "nn.NLLLoss(ignore_index=0)": [(4, 3), CLASSES],
    "nn.CrossEntropyLoss(lib.arange(3.0), label_smoothing=0.1)": [(4, 3), CLASSES],
    "nn.Embedding(3, 2)": [CLASSES],
    "nn.Embedding(3, 2, padding_idx=-2)": [CLASSES],
    "nn.LSTM(2, 3, 2)": [(4, 1, 2), [(2, 1, 3), (2, 1, 3)]],
    "nn.RNN(2, 3, bidirectional=True)": [(4, 2), (2, 3)],
    "nn.LSTMCell(2, 3)": [(2,), [(3,), (3,)]],
    "nn.MultiheadAttention(6, 2)": [(3, 2, 6), (4, 2, 6), (4, 2, 6), {"key_padding_mask": PADDING}],
    "nn.MultiheadAttention(6, 3, bias=False)": [(4, 6), (4, 6), (4, 6), {"attn_mask": (3, 4, 4)}],
    "nn.MultiheadAttention(4, 2, 0.0, True, True, True, 3, 5, True)": [
        (2, 4, 4), (2, 4, 3), (2, 4, 5), {"attn_mask": CAUSAL, "average_attn_weights": False},
    ],
    "nn.TransformerEncoderLayer(4, 2, 5, 0.0)": [(4, 2, 4), CAUSAL, PADDING],
    "nn.TransformerEncoderLayer(4, 1, 5, 0.0, 'gelu', 1e-3, True, True, False)": [(2, 3, 4)],
    "nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 5, 0.0), 2, nn.LayerNorm(4), False)": [
        (4, 2, 4), CAUSAL,
    ],
}  # fmt: skip


def build(lib, expression):
    """The layer in float64, with parameters that depend on nothing but their shapes and order."""
    layer = eval(expression, {"lib": lib, "nn": lib.nn}).double()
    rng = np.random.default_rng(0)
    with lib.no_grad():
        for parameter in layer.parameters():
            parameter.copy_(lib.tensor(rng.uniform(-1, 1, tuple(parameter.shape))))
    return layer


def arguments(lib, expression):
    """The positional arguments, the keywords, and the random inputs among them."""
    rng, leaves = np.random.default_rng(1), []

    def make(spec):
        if isinstance(spec, tuple):
            leaves.append(lib.tensor(rng.normal(size=spec), requires_grad=True))
            return leaves[-1]
        if isinstance(spec, list):
            return tuple(map(make, spec))
        if isinstance(spec, dict):
            return {name: make(value) for name, value in spec.items()}
        return lib.tensor(spec) if isinstance(spec, np.ndarray) else spec

    made = make(CASES[expression])
    return (made[:-1], made[-1], leaves) if isinstance(made[-1], dict) else (made, {}, leaves)


def flattened(result):
    return (
        [x for part in result for x in flattened(part)] if isinstance(result, tuple) else [result]
    )


def weighted_total(lib, result):
    rng = np.random.default_rng(2)
    return sum((y * lib.tensor(rng.normal(size=tuple(y.shape)))).sum() for y in flattened(result))
