"""The routes under /pact. docs/api.md describes them."""
