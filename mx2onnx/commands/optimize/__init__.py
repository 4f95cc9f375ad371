"""`optimize`: rewriting the graphs of a bundle, and keeping those that compute the same."""
