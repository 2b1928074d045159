"""Language models: loading and scoring. Knows no data set."""
