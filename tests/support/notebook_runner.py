"""Execute a chapter with papermill, and read its outputs."""

import re

import jupytext
import nbformat
import papermill
from nbformat.v4 import new_code_cell

from improbable_book.site.execute import KERNEL, NOTEBOOKS_DIRECTORY


def read_committed_notebook(chapter):
    """Return the committed `.ipynb` notebook of `chapter`."""
    return nbformat.read(NOTEBOOKS_DIRECTORY / f"{chapter}.ipynb", as_version=4)


def run_chapter(chapter, working_directory, *extra_cells, setup_cells=(), **parameters):
    """Execute a chapter's source and return the executed notebook.

    Args:
        chapter: Name of the notebook, without its suffix.
        working_directory: The kernel's working directory, where `in.ipynb` is written.
        *extra_cells: Sources of code cells to append.
        setup_cells: Sources of code cells to prepend.
        **parameters: Papermill parameters.
    """
    notebook = jupytext.read(NOTEBOOKS_DIRECTORY / f"{chapter}.py")
    notebook.metadata = {"kernelspec": KERNEL}
    notebook.cells[:0] = [new_code_cell(source) for source in setup_cells]
    notebook.cells += [new_code_cell(source) for source in extra_cells]
    nbformat.write(notebook, working_directory / "in.ipynb")
    return papermill.execute_notebook(
        working_directory / "in.ipynb", None, parameters, cwd=working_directory, progress_bar=False
    )


def get_output_text(notebook):
    """Return the cell outputs of `notebook` as one string, without base64 image data."""
    cell_outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return re.sub(
        'base64,[^"]*', "", "\n".join(str(o.get("data") or o.get("text")) for o in cell_outputs)
    )
