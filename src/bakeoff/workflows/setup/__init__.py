"""Write a repository's first settings, from what is in it or from Voratiq's."""
