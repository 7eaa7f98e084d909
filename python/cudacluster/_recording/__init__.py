"""Recorded graphs in the client. `Client.record` imports this package when it is first called."""
