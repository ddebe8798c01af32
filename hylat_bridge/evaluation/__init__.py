"""Measurements of a trained adapter."""
