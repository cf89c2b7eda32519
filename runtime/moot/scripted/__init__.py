"""A real HTTP provider on loopback whose replies are scripted, for tests, benchmarks and the demo."""
