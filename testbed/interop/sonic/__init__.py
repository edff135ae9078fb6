"""Policies to and from the configuration of real switches."""
