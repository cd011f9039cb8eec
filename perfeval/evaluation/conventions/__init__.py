"""The check `conventions`: a wrong convention must not look like a bad model."""
