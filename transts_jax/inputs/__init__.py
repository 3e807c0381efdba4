"""From what users have, such as arrays of any library, to checked arrays."""
