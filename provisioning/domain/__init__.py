"""Pure rules that several features share. No Django, no pymongo."""
