"""Lossless compression by a VAE. All but `rivals` define the file format: none may change a bit."""
