"""Convert the rows of a table to texts and the spans to score."""
