"""Every model is called through this package, within its deadline and the run's budget."""
