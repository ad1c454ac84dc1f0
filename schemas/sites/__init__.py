"""The other sites that this one trusts."""
