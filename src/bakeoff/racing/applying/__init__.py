"""`apply` and `undo`, which change the user's repository in one transaction."""
