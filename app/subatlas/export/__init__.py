"""Export of a snapshot's contents as tables, vectors, graphs and a static site."""
