"""Batched generation of text and hybrid replies."""
