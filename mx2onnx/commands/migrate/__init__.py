"""`migrate`: finding, converting and proving every model in a tree."""
