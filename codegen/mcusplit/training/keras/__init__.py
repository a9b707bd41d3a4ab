"""Runs Keras 2 and Keras 3 to make recordings. Import these modules inside `quietly()`."""
