"""Asks the user's own model for its next action, with and without a policy."""
