"""Collectors and trials on Ray. Nothing here is imported unless `--ray` is given."""
