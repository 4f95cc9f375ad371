"""Exporting a folder that stock transformers loads."""
