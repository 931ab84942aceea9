"""The commands init, doctor, list, show, watch, stop, prune and shell, and the launcher."""
