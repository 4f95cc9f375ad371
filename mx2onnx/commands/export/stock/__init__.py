"""`export --format transformers`: a folder that stock transformers loads."""
