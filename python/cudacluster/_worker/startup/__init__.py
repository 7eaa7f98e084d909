"""The command, the settings and the modules with which a Python worker starts."""
