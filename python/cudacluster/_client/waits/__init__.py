"""The ways in which a program waits for several futures."""
