"""Search, batching and the cached decoder, for Transformer translators."""
