"""All that outlives a request. Each kind of data is written once, over `base.Backend`."""
