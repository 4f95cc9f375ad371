"""`export`: one self-contained file for another runtime, checked before it is kept."""
