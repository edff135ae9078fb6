"""A module for each lesson, whose `examine` sets the run's measurements beside the theory."""
