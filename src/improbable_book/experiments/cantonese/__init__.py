"""The experiments of the chapters `cantonese_reading` and `adaptation_depth`."""
