"""`nnlpzip c`: files one by one, archives, and folders file by file."""
