"""Symbols that stand for arrays, and the expressions that they record."""
