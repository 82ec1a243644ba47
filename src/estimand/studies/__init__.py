"""Models compared at an equal budget for tuning and for training (Lucic et al., 2018)."""
