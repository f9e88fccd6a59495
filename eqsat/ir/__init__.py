"""The typed tensor IR that every other stage reads and writes."""
