"""Converting to a replica set; adding, changing, moving, resyncing and removing members."""
