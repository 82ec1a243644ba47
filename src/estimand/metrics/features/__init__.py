"""The networks that turn images into feature vectors."""
