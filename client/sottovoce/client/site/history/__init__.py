"""A site's past runs: comparing, listing, exporting and erasing them."""
