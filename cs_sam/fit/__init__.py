"""One image: from masks to labels, and their doubt."""
