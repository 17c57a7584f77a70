"""From rows of results to estimates: which rows belong together, and how sure a gap is."""
