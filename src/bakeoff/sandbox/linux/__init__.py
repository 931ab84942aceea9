"""The Linux-only parts: the bubblewrap and Landlock backends, namespaces, seccomp and cgroups."""
