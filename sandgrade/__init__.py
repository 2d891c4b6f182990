"""Grades what model-written code can reach in a deployment.

The service process imports this package in the user's environment, so this file needs only the standard library.
"""
