"""torch-kf filters and smooths noisy tracks, and fits the noise by the filter's likelihood."""

import torch
from torch_kf import GaussianState, KalmanFilter
from torch_kf.ckf import constant_kalman_filter

RTOL = 1e-6


def run() -> list[float]:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    tracks = torch.randn(40, 3, 2, 1).cumsum(0)
    start = GaussianState(torch.zeros(3, 4, 1), 10 * torch.eye(4).expand(3, 4, 4))
    model = constant_kalman_filter(1.0, 0.5, dim=2, order=1).to(torch.float64)
    log_noise = torch.zeros((), requires_grad=True)
    adam = torch.optim.Adam([log_noise], lr=0.1)
    for _ in range(10):
        noise = log_noise.exp() * torch.eye(2)
        tracker = KalmanFilter(
            model.process_matrix, model.measurement_matrix, model.process_noise, noise
        )
        state, loss = start, 0
        for seen in tracks:
            state = tracker.predict(state)
            loss = loss - tracker.project(state).log_likelihood(seen).sum()
            state = tracker.update(state, seen)
        adam.zero_grad()
        loss.backward()
        adam.step()
    tracks[5, 1] = torch.nan  # a missed measurement
    smooth = model.rts_smooth(model.filter(start, tracks, return_all=True))
    return [loss.item(), log_noise.item(), *smooth.mean[5, 1].flatten().tolist()]
