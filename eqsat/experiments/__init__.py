"""A bench for cost models and extractors: saturate once, extract many times, sweep and plot."""
