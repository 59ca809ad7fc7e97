"""The arithmetic task."""

from .task import Arithmetic

__all__ = ["Arithmetic"]
