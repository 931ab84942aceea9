"""Run coding agents against each other in sandboxes, and verify what they make."""
