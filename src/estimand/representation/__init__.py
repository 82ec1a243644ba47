"""`es.latents`: codes from any model, through the latent metrics, to figures and a report."""
