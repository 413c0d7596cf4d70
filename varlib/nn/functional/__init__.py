"""The functions behind the layers of neural networks, in one module per family."""

import typing as _typing

from varlib import _functions
from varlib._support import absent as _absent, exports as _exports
from varlib.nn.functional._activations import *  # noqa: F403
from varlib.nn.functional._attention import *  # noqa: F403
from varlib.nn.functional._ctc import *  # noqa: F403
from varlib.nn.functional._dense import *  # noqa: F403
from varlib.nn.functional._distance import *  # noqa: F403
from varlib.nn.functional._dropouts import *  # noqa: F403
from varlib.nn.functional._embeddings import embedding as embedding, embedding_bag as embedding_bag
from varlib.nn.functional._grids import *  # noqa: F403
from varlib.nn.functional._interpolation import *  # noqa: F403
from varlib.nn.functional._loss import *  # noqa: F403
from varlib.nn.functional._margin_loss import *  # noqa: F403
from varlib.nn.functional._multihead import *  # noqa: F403
from varlib.nn.functional._normalization import *  # noqa: F403
from varlib.nn.functional._pooling import *  # noqa: F403

# Written in C alone.
adaptive_avg_pool1d = _functions.nn_functional_adaptive_avg_pool1d
adaptive_avg_pool2d = _functions.nn_functional_adaptive_avg_pool2d
adaptive_avg_pool3d = _functions.nn_functional_adaptive_avg_pool3d
adaptive_max_pool1d = _functions.nn_functional_adaptive_max_pool1d
adaptive_max_pool2d = _functions.nn_functional_adaptive_max_pool2d
adaptive_max_pool3d = _functions.nn_functional_adaptive_max_pool3d
avg_pool1d = _functions.nn_functional_avg_pool1d
avg_pool2d = _functions.nn_functional_avg_pool2d
avg_pool3d = _functions.nn_functional_avg_pool3d
binary_cross_entropy = _functions.nn_functional_binary_cross_entropy
binary_cross_entropy_with_logits = _functions.nn_functional_binary_cross_entropy_with_logits
channel_shuffle = _functions.nn_functional_channel_shuffle
conv1d = _functions.nn_functional_conv1d
conv2d = _functions.nn_functional_conv2d
conv3d = _functions.nn_functional_conv3d
conv_transpose1d = _functions.nn_functional_conv_transpose1d
conv_transpose2d = _functions.nn_functional_conv_transpose2d
conv_transpose3d = _functions.nn_functional_conv_transpose3d
cross_entropy = _functions.nn_functional_cross_entropy
fold = _functions.nn_functional_fold
grid_sample = _functions.nn_functional_grid_sample
huber_loss = _functions.nn_functional_huber_loss
interpolate = _functions.nn_functional_interpolate
l1_loss = _functions.nn_functional_l1_loss
max_pool1d = _functions.nn_functional_max_pool1d
max_pool2d = _functions.nn_functional_max_pool2d
max_pool3d = _functions.nn_functional_max_pool3d
mse_loss = _functions.nn_functional_mse_loss
multi_margin_loss = _functions.nn_functional_multi_margin_loss
multilabel_margin_loss = _functions.nn_functional_multilabel_margin_loss
nll_loss = _functions.nn_functional_nll_loss
one_hot = _functions.nn_functional_one_hot
pad = _functions.nn_functional_pad
pixel_shuffle = _functions.nn_functional_pixel_shuffle
pixel_unshuffle = _functions.nn_functional_pixel_unshuffle
smooth_l1_loss = _functions.nn_functional_smooth_l1_loss
unfold = _functions.nn_functional_unfold

if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals())
    _exports.make_overridable(globals(), __all__)
    __getattr__ = _absent.explain_absences(__name__)
