"""TensorLy factors a small tensor in the CP, non-negative, Tucker and tensor-train forms."""

import tensorly
import torch
from tensorly import decomposition

RTOL = 1e-6


def run() -> list[float]:
    tensorly.set_backend("pytorch")
    torch.manual_seed(0)
    factors = [torch.rand(size, 3, dtype=torch.float64) for size in (6, 5, 4)]
    data = tensorly.cp_to_tensor((None, factors)) + 0.01 * torch.rand(6, 5, 4, dtype=torch.float64)
    steps = {"n_iter_max": 40, "tol": 1e-30, "random_state": 0}
    fits = [
        decomposition.parafac(data, 3, **steps),
        decomposition.non_negative_parafac(data, 3, init="random", **steps),
        decomposition.non_negative_parafac_hals(data, 3, 3, init="random", random_state=0),
        decomposition.tucker(data, (3, 2, 2), **steps),
        decomposition.tensor_train(data, (1, 3, 2, 1)),
    ]
    return [tensorly.norm(fit.to_tensor() - data).item() for fit in fits]
