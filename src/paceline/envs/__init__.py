"""Stepping a build by hand, and offering it as another library's environment."""
