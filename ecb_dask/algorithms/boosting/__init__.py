"""Algorithm 4's rounds, and the scores that they update."""
