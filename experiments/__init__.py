"""Scenarios and policies that ship with fabriclab."""
