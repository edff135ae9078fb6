"""A module for each lesson, whose `examine` sets the run's measurements beside the theory.

`lessons.live` imports the module that has the lesson's name.
"""
