"""The HyLaT sidecar: elaboration travels between agents as a few latent vectors.

The supported surface is the `hylat-bridge` command and its HTTP routes.
"""
