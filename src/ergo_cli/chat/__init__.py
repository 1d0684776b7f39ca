"""`ergo chat`: an editor and a status line below the scene that `ergo run` also shows."""
