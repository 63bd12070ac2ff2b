"""The specialists, for the modules of this package."""

from sai.intent.specialists import Specialist

__all__ = ["Specialist"]
