"""A chapter's set-up, its checked claims, and its result files."""

from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML, Markdown, display
from matplotlib.figure import Figure

from helpers.errors import UserError
from improbable_book import parameters, provenance
from improbable_book.display.figures import apply_style, render_figure
from improbable_book.display.prose import wrap_in_details
from improbable_book.display.tables import show_provenance_table
from improbable_book.outputs import Outputs
from improbable_book.run_config import RunConfig


class Chapter:
    """Validates a chapter's parameters, and displays a notice if they are not the defaults.

    Args:
        name: The chapter's name.
        namespace: The notebook's globals, whose parameters are normalised in place.
        fixed_prose: False if the chapter generates its conclusions from its input.
        **rules: Validation rules by parameter name, which override the default ones.

    Attributes:
        config: The `RunConfig` to pass to the chapter's experiments.
    """

    def __init__(
        self,
        name: str,
        namespace: dict[str, Any],
        fixed_prose: bool = True,
        **rules: parameters.Rule,
    ) -> None:
        changed_names = parameters.validate_parameters(name, namespace, rules)
        self.config = RunConfig.from_parameters(namespace)
        self._output_dir = namespace["output_dir"]
        self._subdirectory = f"{name}-sample" if self.config.sample else name
        self._source: str | Path | None = None
        provenance.record_model_computations()
        apply_style()
        if self.config.sample:
            self.show_text("""**This is a sample run, on small made-up inputs. Nothing on this page
                is a result.**""")
        elif changed_names and fixed_prose:
            self.show_text(f"""**This is a rerun, with your own `{"`, `".join(changed_names)}`.**
                Its tables, figures and numbers are yours. The conclusions in words are those of the
                published run, and each is marked if your run does not bear it out.""")

    def set_input_file(self, source: str | Path | None) -> None:
        """Set the user's input file `source`. Raise if `output_dir` has another input's results."""
        self._source = source
        Outputs(self._output_dir, self._subdirectory, source)

    def show_text(self, markdown: str, holds: Any = True) -> None:
        """Display `markdown` as a paragraph. `holds` is the condition under which it is true."""
        text = " ".join(markdown.split()).replace("<", "&lt;")
        display(Markdown(text))
        self.check_claim(text.replace("**", ""), holds, quote=False)

    def show_figure(
        self, fig: Figure, caption: str, alt: str, holds: Any = True, fold: str = ""
    ) -> None:
        """Display a figure as a PNG, and close it.

        Args:
            fig: The figure.
            caption: A statement of its finding.
            alt: A description for screen readers.
            holds: The condition under which `caption` is true.
            fold: If not empty, the summary of a collapsed element that contains the figure.
        """
        display(HTML(wrap_in_details(render_figure(fig, caption, alt), fold)))
        self.check_claim(caption, holds, quote=False)

    def check_claim(self, statement: str, holds: Any, quote: bool = True) -> None:
        """Raise in a strict run if a claim is false. In any other full run, display a warning.

        Args:
            statement: The claim, as text.
            holds: The condition under which it is true.
            quote: Whether the warning repeats `statement`.
        """
        if holds or self.config.sample:
            return
        if self.config.strict:
            raise UserError(f"The data no longer support this statement: {statement}")
        subject = f"this: *{statement}*" if quote else "what is said just above."
        display(Markdown(f"⚠ **This run does not bear out** {subject}"))

    def finish(self, **tables: pd.DataFrame) -> None:
        """Write `tables` and the findings as CHAPTER/NAME.tsv, and display the provenance."""
        if len(findings := provenance.get_findings_table()):
            tables["findings"] = findings
        outputs = Outputs(self._output_dir, self._subdirectory, self._source)
        outputs.save_tables(**tables)
        outputs.commit()
        show_provenance_table(self.config.sample)
