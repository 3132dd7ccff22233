"""Checks what needs no stored state, and brings requests into canonical form, in place."""
