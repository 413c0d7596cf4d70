"""Listing a layer's settings, for its repr."""

from collections.abc import Mapping


def settings(layer: object, *names: str) -> str:
    return ", ".join(f"{name}={getattr(layer, name)}" for name in names)


def unusual_settings(layer: object, usual: Mapping[str, object]) -> str:
    """Those that differ from their usual values, each after a comma."""
    names = [name for name, value in usual.items() if getattr(layer, name) != value]
    return "".join(f", {settings(layer, name)}" for name in names)
