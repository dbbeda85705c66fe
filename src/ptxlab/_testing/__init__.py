"""The pytest plugin, goldens and assertions."""
