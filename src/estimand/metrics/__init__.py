"""Arrays in, `Estimate`s out. Nothing here knows a model class."""
