"""Pictures, tables and sentences in, one self-contained HTML page out."""
