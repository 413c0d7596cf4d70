"""What compiler.explain returns."""

from __future__ import annotations

from typing import NamedTuple


class Reason(NamedTuple):
    """Why some calls were not replayed. `calls` counts only those that were looked into."""

    text: str
    filename: str
    line: int
    calls: int


class Recording(NamedTuple):
    """One recorded call. Its tier is "tape" or "native"."""

    tier: str
    replays: int
    steps: int
    scalar_ops: int
    nbytes: int


class Explanation:
    """How many calls were replayed and how many ran eagerly, why, and the recordings now kept."""

    def __init__(
        self,
        name: str,
        replayed: int,
        eager: int,
        reasons: list[Reason],
        recordings: list[Recording],
    ) -> None:
        self.name, self.replayed, self.eager = name, replayed, eager
        self.reasons, self.recordings = reasons, recordings

    def __repr__(self) -> str:
        lines = [f"{self.name}: {self.replayed} replayed, {self.eager} run eagerly"]
        lines += (f"  {r.calls} x {r.text} ({r.filename}, line {r.line})" for r in self.reasons)
        lines += (
            f"  recording {i}: {r.tier}, {r.replays} replays, {r.steps} steps, "
            f"{r.scalar_ops} scalar ops, {r.nbytes} bytes"
            for i, r in enumerate(self.recordings)
        )
        return "\n".join(lines)
