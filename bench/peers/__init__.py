"""The same jobs, as they are done without goldeye."""
