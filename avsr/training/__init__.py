"""EM, adaptation and weight tuning."""
