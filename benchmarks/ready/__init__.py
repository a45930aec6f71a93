"""How the model that comes with sarc is made and scored."""
