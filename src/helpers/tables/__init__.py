"""Reading, scoring and writing a user's table of stimuli."""
