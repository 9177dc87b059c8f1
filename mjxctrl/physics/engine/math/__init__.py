"""The algebra under the stages."""
