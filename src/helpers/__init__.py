"""Word surprisal, text generation and confound checks for causal language models."""

import os

import lazy_loader

# OpenMP threads spin at a barrier, 300,000 times by default. On a busy machine that starves the
# thread that they are waiting for.
# OpenMP reads this when torch is first imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
