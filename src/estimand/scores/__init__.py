"""Two sets of images or features in, sample metrics and their report out."""
