"""The `originals` column: full-size images, exact depth and whole scans."""
