"""What the API and the pages of all features share."""
