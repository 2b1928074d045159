"""Optimisations that hook or patch a model. Nothing here changes a value by more than rounding.

The rest of `lm` uses only the names in `__init__.pyi`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
