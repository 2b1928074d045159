"""Chapter output: prose, tables, figures and explorers, as HTML or Markdown that Colab renders."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
