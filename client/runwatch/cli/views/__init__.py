"""What the commands print: lines, tables and details."""
