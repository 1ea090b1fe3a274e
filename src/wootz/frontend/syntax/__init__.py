"""Follows the syntax tree: statements, expressions and calls."""
