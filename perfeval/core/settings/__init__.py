"""Every config key, with its default and its rule. This imports nothing heavy.

Settings are small and frozen, and a function takes only those it reads. A command's config
inherits all that it needs, which keeps the keys flat.
"""
