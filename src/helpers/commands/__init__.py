"""The subcommands of `improbable` that belong to the library."""
