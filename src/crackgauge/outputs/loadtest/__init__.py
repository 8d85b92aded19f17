"""The outputs of a load test."""
