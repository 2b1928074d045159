"""One reader for each file format. Each returns a table indexed by row number in the file."""
