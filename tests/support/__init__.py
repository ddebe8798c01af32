"""The end-to-end rig: real proxies and a real Redis, in front of a scripted provider."""
