"""The chapters' long experiments: what each asks for, and the stored runs that answer it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
