"""The `distributed.Worker` inside a Python worker."""
