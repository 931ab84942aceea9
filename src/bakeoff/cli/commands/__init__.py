"""One module for each command or family. None imports anything heavy until it is run."""
