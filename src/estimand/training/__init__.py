"""The one compiled training loop, with its budgets, batches and optimiser. It knows no model."""
