"""The proxy's side of HyLaT. Latents are opaque here: the sidecar makes them, over HTTP."""
