"""Erasing finished work from the kernel and from every other feature."""
