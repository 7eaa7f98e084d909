"""Runs the captured segments of recorded graphs. A worker imports this for the first such task."""
