from .beam_cache import BeamTreeCache, FallbackCache, get_tree_slot_bytes
from .inference_state import get_attention_implementation, with_inference_state
from .kernels import MEMORY_BUDGET, hash_tensors, linear
from .network import Network
from .precision import with_default_precision
from .prefix_sharing import compute_prefix_states, find_unique_prefixes
from .trie_runner import TrieRunner

__all__ = [
    "MEMORY_BUDGET",
    "BeamTreeCache",
    "FallbackCache",
    "Network",
    "TrieRunner",
    "compute_prefix_states",
    "find_unique_prefixes",
    "get_attention_implementation",
    "get_tree_slot_bytes",
    "hash_tensors",
    "linear",
    "with_default_precision",
    "with_inference_state",
]
