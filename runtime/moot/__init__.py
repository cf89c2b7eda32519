"""Put several AI models to work on one job, and learn how far to trust the outcome."""
