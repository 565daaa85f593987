"""What chooses among records: conditions on their columns, and tables of their hashes."""
