"""Checks that a task can be solved from its instruction, and that its tests reject a poor fix."""
