"""The settings that control how a chapter runs."""

from dataclasses import dataclass
from typing import Any, Literal, Self

type StoredRunMode = Literal["read", "require", "store", "remake"]

# The papermill parameter through which `improbable build` and `store` set the last two fields.
BUILD_PARAMETER = "build_options"


@dataclass(frozen=True)
class RunConfig:
    """How one chapter runs. `Chapter` creates it, and the notebook passes it on.

    Attributes:
        sample: Use small sample inputs. Stored runs are not read, and claims are not checked.
        recompute: Ignore stored runs and the cache.
        stored_run_mode: What happens to a missing stored run. "read" computes it, "require"
            raises, and "store" computes and saves it. "remake" recomputes and saves every run.
        strict: Raise if a claim does not hold, instead of marking it on the page.
    """

    sample: bool = False
    recompute: bool = False
    stored_run_mode: StoredRunMode = "read"
    strict: bool = False

    @classmethod
    def from_parameters(cls, namespace: dict[str, Any]) -> Self:
        """Return the config that the parameters in a notebook's `namespace` describe."""
        return cls(
            namespace["sample"], namespace["recompute"], **namespace.get(BUILD_PARAMETER, {})
        )

    @property
    def cache(self) -> bool:
        """The `cache` argument for scoring, generation, training and fitting."""
        return not self.recompute
