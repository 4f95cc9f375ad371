"""Measuring ways to run a bundle on this machine, and saving the fastest."""
