"""Maps of incoherent source powers, with the beam's blur taken out."""
