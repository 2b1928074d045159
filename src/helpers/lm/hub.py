"""Resolve a model on the hub or in a directory, and translate loading errors into messages."""

from functools import partial
from pathlib import Path

from huggingface_hub import errors as hub_errors
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

from helpers.errors import Parameter, UnreachableError, UserError
from helpers.retry import RETRYABLE_STATUSES, get_http_status, retry_request

HUB_TIMEOUT = 8  # seconds
REFUSAL_STATUSES = {401, 403, 404}
MODEL_CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
_LFS_POINTER_PREFIX = b"version https://git-lfs"
_MAX_LFS_POINTER_BYTES = 1024


def resolve_model(model: str | Path, revision: str | None) -> tuple[str, str | None, bool]:
    """Resolve the hub id or directory `model` at `revision`.

    Returns:
        The name to load, its hub commit (None for a directory), and whether to use only local
        files.
    """
    if not isinstance(model, str | Path) or not str(model):
        raise UserError(f"model must be a hub id or a directory, not {model!r}.")
    directory = Path(model).expanduser()
    if directory.is_dir():
        if revision is not None:
            raise UserError(
                f"{model} is a directory, which has no revisions. Omit ",
                Parameter("revision", revision),
                ".",
            )
        if not any(directory.glob("*config.json")):
            raise UserError(
                f"{model} holds no model. Name the directory that save_pretrained wrote."
            )
        return str(directory), None, True
    name = str(model)
    try:
        return name, _request_commit(name, revision), False
    except hub_errors.HFValidationError as error:
        raise to_user_error(error, name, revision) from error
    except Exception as error:  # its class depends on which HTTP library the hub client uses
        if cached_commit := _get_cached_commit(name, revision):
            return name, cached_commit, True
        has_response = get_http_status(error) in REFUSAL_STATUSES | RETRYABLE_STATUSES
        raise to_user_error(error if has_response else ConnectionError(), name, revision) from error


def _request_commit(name: str, revision: str | None, filename: str = MODEL_CONFIG) -> str | None:
    """Ask the hub directly, because transformers takes minutes to time out with no network."""
    url = hf_hub_url(name, filename, revision=revision)
    try:
        return retry_request(partial(get_hf_file_metadata, url, timeout=HUB_TIMEOUT)).commit_hash
    except hub_errors.EntryNotFoundError:
        if filename == ADAPTER_CONFIG:
            raise
        return _request_commit(name, revision, ADAPTER_CONFIG)


def _get_cached_commit(name: str, revision: str | None) -> str | None:
    for filename in (MODEL_CONFIG, ADAPTER_CONFIG):
        if isinstance(path := try_to_load_from_cache(name, filename, revision=revision), str):
            return Path(path).parent.name
    return None


def pin_cached_revision(name: str, revision: str | None, commit: str | None) -> str | None:
    """Return `commit` if the hub's cache already maps `revision` of `name` to it, else `revision`.

    Cached files of a commit load without requests. A branch name makes the cache record its commit.
    """
    return commit if commit and _get_cached_commit(name, revision) == commit else revision


def _find_lfs_pointer(directory: Path) -> Path | None:
    small_files = (
        path
        for path in sorted(directory.glob("*"))
        if path.is_file() and path.stat().st_size < _MAX_LFS_POINTER_BYTES
    )
    return next((p for p in small_files if p.read_bytes().startswith(_LFS_POINTER_PREFIX)), None)


def to_user_error(error: BaseException, name: str, revision: str | None) -> UserError:
    """Return a UserError naming the cause of `error`, raised by loading `name` at `revision`."""
    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)

    def is_caused_by(*error_types: type[BaseException]) -> bool:
        return any(isinstance(cause, error_types) for cause in causes)

    statuses = set(map(get_http_status, causes))
    if is_caused_by(hub_errors.GatedRepoError):
        return UserError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{name}, "
            "then run `hf auth login`."
        )
    if is_caused_by(hub_errors.RevisionNotFoundError):
        return UserError(
            f"{name} has no revision {revision!r}. "
            f"Its branches are listed at https://huggingface.co/{name}/tree/main."
        )
    if is_caused_by(hub_errors.HFValidationError) or statuses & REFUSAL_STATUSES:
        at_revision = f" at revision {revision!r}" if revision else ""
        return UserError(
            f"{name}{at_revision} is neither a directory nor a model that the hub will serve. "
            "Check the spelling; for a private model, run `hf auth login`."
        )
    if retryable_statuses := statuses & RETRYABLE_STATUSES:
        return UnreachableError(
            f"{name} is not cached, and the hub keeps returning HTTP {retryable_statuses.pop()}. "
            "Try again in a few minutes; `hf auth login` raises its rate limits."
        )
    if is_caused_by(hub_errors.LocalEntryNotFoundError, ConnectionError, TimeoutError):
        return UnreachableError(
            f"{name} is not cached, and the hub cannot be reached. "
            "Connect to the network, or pass a directory that holds the model."
        )
    if "trust_remote_code" in str(error):
        return UserError(
            f"{name} runs its own Python code. Read that code, and if you trust it set ",
            Parameter("trust_remote_code", True),
            ".",
        )
    if pointer := _find_lfs_pointer(Path(name)):
        return UserError(
            f"{pointer} is a Git LFS pointer, not the file itself. Run `git lfs pull` in {name}."
        )
    return UserError(f"{name} could not be loaded: {error}")
