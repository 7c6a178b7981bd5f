"""Trying plans on held-out samples: refinement and mixed precision."""
