"""What is saved, field by field: a writer for each kind of file, and a reader for each version."""
