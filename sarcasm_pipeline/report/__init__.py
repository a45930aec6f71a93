"""Tables, plots and the page, all from stored results."""
