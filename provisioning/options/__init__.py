"""Server options that customers choose."""
