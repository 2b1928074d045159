"""Statistical checks of a scored table. Nothing here imports torch."""
