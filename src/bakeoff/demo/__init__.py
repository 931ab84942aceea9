"""Demonstrations that need no key and no network. Only the models' replies are scripted."""
