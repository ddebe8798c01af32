"""`pact-proxy replay`: what each policy would have saved on recorded runs."""
