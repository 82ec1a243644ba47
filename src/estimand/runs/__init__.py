"""An image model's life: training, its folder, evaluation and report."""
