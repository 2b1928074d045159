"""Execute a chapter with papermill, and strip the notebook for publication."""

import logging
import os
import re
from pathlib import Path
from typing import Any

import jupytext
import nbformat
import papermill
from ipykernel.kernelspec import get_kernel_dict
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec
from nbformat import NotebookNode

from helpers.errors import UnreachableError, UserError
from improbable_book.paths import ROOT
from improbable_book.run_config import BUILD_PARAMETER

NOTEBOOKS_DIRECTORY = ROOT / "notebooks"
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}

# papermill warns of each parameter that a notebook does not declare, and no chapter declares this.
logging.getLogger("papermill").addFilter(lambda record: BUILD_PARAMETER not in record.getMessage())


def read_toc_chapters(book_root: Path) -> list[str]:
    """Return the chapter names in the `_toc.yml` of `book_root`, in reading order."""
    toc = (book_root / "_toc.yml").read_text(encoding="utf-8")
    return re.findall(r"(?m)^[^#\n]*\bnotebooks/([\w-]+)", toc)


def list_chapters() -> list[str]:
    """Return the sorted chapter names. A notebook that `_toc.yml` omits is not a chapter."""
    return sorted(read_toc_chapters(NOTEBOOKS_DIRECTORY.parent))


def execute_chapter(
    chapter: str,
    directory: Path,
    variables: dict[str, str],
    thread_count: int | None = None,
    **parameters: Any,
) -> NotebookNode:
    """Execute a chapter's `.py` source, and return the notebook.

    Args:
        chapter: The chapter's name.
        directory: The kernel's working directory.
        variables: Additional environment variables for the kernel.
        thread_count: The default for the kernel's `OMP_NUM_THREADS`.
        **parameters: The chapter's papermill parameters.
    """
    source = jupytext.read(NOTEBOOKS_DIRECTORY / f"{chapter}.py")
    source.metadata = {"kernelspec": KERNEL}
    environment = os.environ | variables | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    # The kernel has another working directory, so relative paths are resolved here.
    for name in ("IMPROBABLE_CACHE", "IMPROBABLE_MIRROR"):
        if environment.get(name):
            environment[name] = str(Path(environment[name]).expanduser().absolute())
    if thread_count:
        environment.setdefault("OMP_NUM_THREADS", str(thread_count))

    class KernelManager(AsyncKernelManager):
        """Starts this interpreter without changing process state, so it is thread-safe."""

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            self._kernel_spec = KernelSpec(**get_kernel_dict())
            await super().start_kernel(**options | {"env": environment, "cwd": str(directory)})

    input_path = directory / f"{chapter}.ipynb"
    nbformat.write(source, input_path)
    try:
        notebook = papermill.execute_notebook(
            input_path,
            None,
            parameters,
            progress_bar=False,
            kernel_manager_class=KernelManager,
            extra_arguments=["--log-level=CRITICAL"],
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == UnreachableError.__name__:
            raise UnreachableError(f"{chapter}: {error.evalue}") from error
        raise UserError(f"{chapter} failed:\n" + "\n".join(error.traceback)) from error
    finally:
        input_path.unlink()
    return _strip_execution_state(notebook)


def _strip_execution_state(notebook: NotebookNode) -> NotebookNode:
    """Remove injected parameters, timestamps and progress bars from `notebook`, and return it."""
    notebook.metadata = {"kernelspec": KERNEL, "language_info": notebook.metadata.language_info}
    if any("\ndevice = " in cell.source for cell in notebook.cells):
        notebook.metadata.accelerator = "GPU"  # Colab then selects a GPU runtime
    notebook.cells = [c for c in notebook.cells if "injected-parameters" not in c.metadata.tags]
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
        keys = cell.metadata.keys() - {"papermill", "execution", "lines_to_next_cell"}
        cell.metadata = {key: cell.metadata[key] for key in sorted(keys) if cell.metadata[key]}
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook
