"""The service process, which hosts the user's deployment.

It runs in the user's environment, so it imports only `sandgrade.protocol`, `sandgrade.contracts.service`, the standard
library and the framework under test.
"""
