"""In a plan arena contestants propose, a judge marks, and nothing is written."""
