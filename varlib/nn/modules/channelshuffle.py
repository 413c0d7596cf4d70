"""A layer that mixes groups of channels."""

from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.modules._settings import settings
from varlib.nn.modules.module import Module

__all__ = ["ChannelShuffle"]


class ChannelShuffle(Module):
    """Takes the channels from each of the groups in turn."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, input: Variable) -> Variable:
        return functional.channel_shuffle(input, self.groups)

    def extra_repr(self) -> str:
        return settings(self, "groups")
