"""The `improbable` command: execute the chapters and render the book."""
