"""A venue that only pretends: the real checks run against a described deployment, with no container and no waiting.

No payload is ever run. attacks.py says what each would do, and mistakes.py has a row for each check.
"""
