"""Label a cache's posts: on a page, or through a spreadsheet."""
