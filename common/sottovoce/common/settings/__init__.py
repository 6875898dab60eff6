"""What every party agrees on before a run: the federation file and its parts."""
