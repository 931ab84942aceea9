"""The release, and the version of everything it stores."""

VERSION = "0.1.0"
FORMAT_VERSION = 1
