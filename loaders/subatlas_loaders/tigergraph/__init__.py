"""Deployment of the GSQL files to a TigerGraph server, and loading and deletion of its data."""
