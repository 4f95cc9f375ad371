"""`convert`: find a model, have its family translate it, and write the bundle."""
