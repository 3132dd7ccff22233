"""Checks and converts the values that a program passes and gets back."""
