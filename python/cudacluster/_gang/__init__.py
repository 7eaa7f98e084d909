"""Gangs of Python tasks: how a client submits them, and what a member may use."""
