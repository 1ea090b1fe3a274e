"""Tiles in the front end: their arithmetic, and their indexing."""
