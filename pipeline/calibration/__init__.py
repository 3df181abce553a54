"""Fitting probabilities, thresholds and references, for a bundle or a site."""
