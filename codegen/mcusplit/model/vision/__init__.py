"""Both ends of a model that sees: a camera's frames in, and classes or boxes out."""
